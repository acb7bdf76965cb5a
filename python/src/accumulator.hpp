// The halves of axfold.Accumulator and axfold.mpi that are in C++.
#pragma once

#include "chunks/accumulation.hpp"
#include "library.hpp"

namespace axfold::python {

// axfold.Accumulator lets one thread at a time use it.
struct Accumulation {
  // Of the latest chunk: its library, a small array beside it, and what keeps its stream alive.
  struct Home {
    nb::object library;
    nb::object like = nb::none();
    nb::object stream_owner;
  };

  Home home;  // outlives the states, which are freed in that stream's order
  detail::Accumulation inner;
};

void bind_accumulator(nb::module_& module);
void bind_ranks(nb::module_& module);

}  // namespace axfold::python
