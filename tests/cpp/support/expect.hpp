// Expectations about errors and bits.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/error.hpp"

namespace axfold::test {

template <class Action>
testing::AssertionResult fails(const Action& action, Error::Kind kind, std::string_view start) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).starts_with(start)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "the error is of kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

// The statement comes last, since it may hold commas.
#define EXPECT_ERROR(kind, message_start, ...) \
  EXPECT_TRUE(fails([&] { (void)(__VA_ARGS__); }, Error::Kind::kind, message_start))

// Unlike ==, tells the two zeros apart and lets a NaN equal itself.
template <class T>
testing::AssertionResult holds(const Array& array, const std::vector<T>& expected) {
  const std::vector<T> actual = array.to_vector<T>();
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const T got = actual[i];
    const T wanted = expected[i];
    if (std::memcmp(&got, &wanted, sizeof(T)) != 0) {
      return testing::AssertionFailure() << "element " << i << " is " << testing::PrintToString(got)
                                         << ", not " << testing::PrintToString(wanted);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace axfold::test
