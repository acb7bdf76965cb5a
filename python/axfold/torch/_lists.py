"""The ATen operators that need no rule of axfold's. A name covers its in-place and `out` forms."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These only make, move or compare values, so PyTorch runs them. It runs every view too.
MOVING = _names("""
    _assert_async _assert_scalar _assert_tensor_metadata _efficientzerotensor
    _has_same_storage_numel _is_all_true _is_any_true _local_scalar_dense
    _new_zeros_with_same_feature_meta _pin_memory _to_copy _unsafe_index _unsafe_view all any
    as_strided_scatter block_diag bucketize cat clone constant_pad_nd copy copysign count_nonzero
    cummax cummin diag_embed diagonal_backward diagonal_scatter embedding empty empty_like
    empty_permuted empty_strided eq equal eye fill flip full full_like gather ge gt im2col index
    index_copy index_fill index_select is_pinned is_same_size isin isinf isnan isneginf isposinf le
    lift_fresh_copy logical_and logical_not logical_or logical_xor lt masked_fill masked_scatter
    masked_scatter_backward masked_select nan_to_num ne new_empty new_empty_strided new_full
    new_ones new_zeros nonzero ones ones_like pixel_shuffle pixel_unshuffle record_stream
    reflection_pad1d reflection_pad2d repeat replication_pad1d replication_pad2d resize resize_as
    roll rot90 scalar_tensor scatter searchsorted select_backward select_scatter set slice_backward
    slice_scatter stack take tril triu unsafe_split unsafe_split_with_sizes where zero zeros
    zeros_like
""")

# PyTorch runs these on real numbers, where nothing is rounded.
UNROUNDED = _names("abs ceil floor frac neg round sgn sign signbit trunc")

# PyTorch runs these where they are one IEEE operation: see `is_one_ieee_operation`.
ROUNDED_ONCE = _names("add div mul sub")

# PyTorch runs these on integers, as it does pointwise operators and those that have a rule.
ON_INTEGERS = _names("""
    __ilshift__ __irshift__ __lshift__ __rshift__ _unique2 bincount repeat_interleave tril_indices
    triu_indices unique_consecutive unique_dim
""")

# Overloads that do more than the rest of their name.
REFUSED = _names("""
    addmm.dtype addmm.dtype_out baddbmm.dtype baddbmm.dtype_out bmm.dtype bmm.dtype_out mm.dtype
    mm.dtype_out round.decimals round.decimals_out scatter.reduce scatter.reduce_out
    scatter.value_reduce scatter.value_reduce_out
""")

# PyTorch's decompositions of these are the same for every device.
DECOMPOSED = _names("""
    _prelu_kernel _prelu_kernel_backward aminmax binary_cross_entropy binary_cross_entropy_backward
    binary_cross_entropy_with_logits celu elu elu_backward glu glu_backward hardsigmoid
    hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward huber_loss
    huber_loss_backward leaky_relu leaky_relu_backward linspace log_sigmoid_backward
    log_sigmoid_forward logaddexp logit logit_backward mish mish_backward mse_loss mse_loss_backward
    native_dropout_backward native_group_norm_backward native_layer_norm_backward
    nll_loss2d_backward nll_loss2d_forward nll_loss_backward nll_loss_forward norm smooth_l1_loss
    smooth_l1_loss_backward softplus softplus_backward threshold threshold_backward trace xlogy
""")

# These have one kernel for any device, which calls other operators. So has each `foreach` operator.
COMPOSED = _names("allclose log_softmax softmax")
