"""Long sums that no stretching of OpInfo's samples reaches: their length is in an argument.

Each case takes `t`, which makes a leaf of the given shape, and runs under a default device.
"""

import torch
import torch.nn.functional as F
from long_sums import LONG as N

CASES = {}


def ids(*shape, rows=3, dtype=torch.long):
    """Indices that name a few rows many times each."""
    return (torch.arange(torch.Size(shape).numel(), dtype=dtype) % rows * 2).view(shape)


def add(name, case, **choices):
    """Add the case once for each value of its one option, if it has one."""
    if not choices:
        CASES[name] = case
    for option, values in choices.items():
        for value in values:
            CASES[f"{name}-{option}={value}"] = lambda t, v=value: case(t, v)


def sparse(values, rows):
    return torch.sparse_coo_tensor(ids(1, len(values), rows=2), values, (rows, *values.shape[1:]))


def plain(t, *shape):
    return t(*shape).detach()


# A table with many more rows than are used takes another path than a small one.
for rows in (6, 20 * N):
    for name, case in {
        "embedding": lambda t, r: F.embedding(ids(2, N), t(r, 2)),
        "embedding-int32": lambda t, r: F.embedding(ids(N, dtype=torch.int32), t(r, 2)),
        "embedding-padding": lambda t, r: F.embedding(ids(N), t(r, 2), padding_idx=2),
        "embedding-unused-padding": lambda t, r: F.embedding(ids(N), t(r, 2), padding_idx=1),
        "embedding-by-freq": lambda t, r: F.embedding(ids(N), t(r, 2), scale_grad_by_freq=True),
        "embedding-sparse": lambda t, r: F.embedding(ids(N), t(r, 2), sparse=True),
        "bag-sum": lambda t, r: F.embedding_bag(ids(N, 2), t(r, 2), mode="sum"),
        "bag-mean": lambda t, r: F.embedding_bag(ids(N, 2), t(r, 2), padding_idx=2),
        "bag-max": lambda t, r: F.embedding_bag(ids(N, 1), t(r, 2), mode="max"),
        "bag-sparse": lambda t, r: F.embedding_bag(ids(N, 2), t(r, 2), sparse=True),
        "bag-long": lambda t, r: F.embedding_bag(ids(2, N), t(r, 2), mode="sum"),
        "bag-long-mean": lambda t, r: F.embedding_bag(ids(2, N), t(r, 2), padding_idx=2),
        "bag-long-strided": lambda t, r: F.embedding_bag(ids(2, N), t(2, r).T, mode="sum"),
        "bag-long-weighted": lambda t, r: F.embedding_bag(
            ids(2, N), t(2, r).T, mode="sum", per_sample_weights=t(2, N)
        ),
        "bag-long-weighted-padding": lambda t, r: F.embedding_bag(
            ids(2, N), t(r, 2), mode="sum", per_sample_weights=t(2, N), padding_idx=2
        ),
        "getitem": lambda t, r: t(r, 2)[ids(N)],
        "getitem-negative": lambda t, r: t(2, r)[:, -1 - ids(N)],
        "index_select": lambda t, r: t(2, r).index_select(1, ids(N, dtype=torch.int32)),
        "gather": lambda t, r: t(r, 2).gather(0, ids(N, 2)),
        "gather-sparse": lambda t, r: torch.gather(t(r, 2), 0, ids(N, 2), sparse_grad=True),
        "take": lambda t, r: t(r, 2).take(ids(N)),
        "index_add": lambda t, r: t(r, 2).index_add(0, ids(N), t(N, 2), alpha=2),
        "index_add_": lambda t, r: t(2, r).clone().index_add_(-1, ids(N), t(2, N)),
        "index_put": lambda t, r: t(r, 2).index_put((ids(N),), t(2), accumulate=True),
        "put_": lambda t, r: t(r, 2).clone().T.put_(-ids(N), t(N), accumulate=True),
        "scatter_add": lambda t, r: t(r, 2).scatter_add(0, ids(N, 1), t(N, 1)),
        "scatter_add_": lambda t, r: t(r, 2).clone().scatter_add_(0, ids(N, 1), t(N, 1)),
        "scatter_-add": lambda t, r: plain(t, r).scatter_(0, ids(N), 0.5, reduce="add"),
        "scatter-multiply": lambda t, r: plain(t, r).scatter(
            0, ids(N), plain(t, N), reduce="multiply"
        ),
        "coalesce": lambda t, r: sparse(plain(t, N, 2), r).coalesce(),
        "to_dense": lambda t, r: sparse(plain(t, N, 2), r).to_dense(),
        "add-sparse": lambda t, r: plain(t, r, 2) + sparse(plain(t, N, 2), r),
        "add_-sparse": lambda t, r: plain(t, r, 2).add_(sparse(plain(t, N, 2), r), alpha=0.5),
    }.items():
        add(name, case, rows=[rows])
    for how, keep in [(how, keep) for how in ("sum", "mean", "prod") for keep in (True, False)]:
        for op in ("scatter_reduce", "scatter_reduce_", "index_reduce", "index_reduce_"):
            if (op[:5], how) != ("index", "sum"):
                add(
                    f"{op}-{how}-include_self={keep}",
                    lambda t, r, op=op, how=how, keep=keep: getattr(plain(t, r), op)(
                        0, ids(N), plain(t, N), how, include_self=keep
                    ),
                    rows=[rows],
                )

add(
    "bag-wide",
    lambda t: F.embedding_bag(ids(2, 2), t(6, N), None, mode="sum", per_sample_weights=t(2, 2)),
)
add(
    "index_add-no-repeats",  # which cancels, and so shows a second rounding
    lambda t, a: (t(N, 2) * -0.5).index_add(0, torch.arange(N), t(N, 2) / round(2 * a), alpha=a),
    alpha=[1, 2.003],
)
add("repeat_interleave", lambda t: t(3).repeat_interleave(torch.tensor([N, 1, N])))
add("repeat_interleave-int", lambda t: t(3).repeat_interleave(N))
add("repeat", lambda t: t(2, 2).repeat(N, 2))
add("expand", lambda t: t(1, 3).expand(N, 3))
add("as_strided", lambda t: t(N + N // 4).as_strided((N // 4, N // 4), (1, 1)))
add("unfold", lambda t: t(N // 2).unfold(0, N // 4, 1))
add("im2col", lambda t: F.unfold(t(1, 1, 48, 48), 24))
add("col2im", lambda t: F.fold(t(1, 24 * 24, 25 * 25), 48, 24))
add("trace", lambda t: plain(t, N).expand(N, N).trace())
add("sparse-sum", lambda t: torch.sparse.sum(sparse(plain(t, N, 2), 4), 0))
add("sparse-sum-dense-dim", lambda t: sparse(plain(t, N, 2), 4).sum(1))
add("sparse-sum-all", lambda t: sparse(plain(t, N, 2), 4).sum())
add("sparse-mm", lambda t: torch.sparse.mm(plain(t, 2, N).to_sparse(), t(N, 2)))
add("sparse-mm-plain", lambda t: torch.mm(plain(t, 2, N).to_sparse(), t(N, 2)))
add("sparse-norm", lambda t: sparse(plain(t, N, 2), 4).norm())
add("histc", lambda t: (ids(N) + plain(t, N) * 0).histc(3, 0, 5))
add("bincount", lambda t: ids(N).bincount(plain(t, N)))
add("foreach_norm", lambda t, p: torch._foreach_norm([plain(t, 10 * N)], p), ord=[1, 2, 3])
add("vector_norm", lambda t, p: t(N, 3).norm(p, 0), ord=[0, 1, 2, 3, -1])
add("renorm", lambda t: t(2, N).renorm(1, 0, 100))
add("embedding_renorm", lambda t: F.embedding(ids(2), plain(t, 3, N), max_norm=100, norm_type=1))
add("cumsum_", lambda t: t(N, 2).clone().cumsum_(0))
add("cumprod_", lambda t: plain(t, N, 2).cumprod_(0))
add("cummax", lambda t: (t(N) - torch.arange(N)).cummax(0).values)
add("logcumsumexp", lambda t: plain(t, N).logcumsumexp(0))
add("prod", lambda t, d: plain(t, N, N // 100).prod(d), dim=[0, 1])
add("prod-all", lambda t: plain(t, N).prod())
add("prod-dtype", lambda t: (x := plain(t, N)).float().prod(dtype=x.dtype))
add("nansum", lambda t: t(N, 40).nansum(0))
add("sum-permuted", lambda t: t(60, 5, 60, 3).sum((0, 2)))
add("mean-permuted", lambda t: t(60, 5, 60, 3).mean((0, 2)))
add("sum-three-runs", lambda t: t(N, 2, 3, 2, 3).sum((0, 2, 4)))
add("nansum-three-runs", lambda t: t(N, 2, 3, 2, 3).nansum((0, 2, 4)))
add("sum-sliced", lambda t: t(N, 3, 3)[:, :2, :2].sum())
add("bias-of-images", lambda t: t(N, 2, 2, 2) + t(2, 1, 1))
add("prelu", lambda t: F.prelu(-t(N, 2, 2), t(2)))
add("bilinear", lambda t: F.bilinear(t(N, 2), t(N, 3), t(2, 2, 3), t(2)))
add("conv_tbc", lambda t: torch.conv_tbc(plain(t, 700, 2, 2), t(600, 2, 2), t(2)))
add("mv", lambda t: t(3, N) @ t(N))
add("mv-transposed", lambda t: t(N, 3).T @ t(N))
add("addmv_", lambda t: t(3).clone().addmv_(t(N, 3).T, t(N)))
add("dot-strided", lambda t: t(N, 2)[:, 0].dot(t(N)))
add("vdot-strided", lambda t: t(N, 2)[:, 0].vdot(t(N)))
add(
    "weight_norm",
    lambda t, d: torch._weight_norm(t(N, 3) - 1, t(*d[1:]), d[0]),
    dim=[(0, N, 1), (1, 1, 3)],
)
add("weight_norm-long-rows", lambda t: torch._weight_norm(t(3, N), t(3, 1), 0))
add("softmax", lambda t, d: (t(N, 40) * 8).softmax(d), dim=[0, 1])
add("log_softmax-confident", lambda t: F.pad(plain(t, 9, 3), (1, 0), value=9).log_softmax(1)[:, 0])
add(
    "attention",
    lambda t: F.scaled_dot_product_attention(
        plain(t, 1, 1, N, 4), plain(t, 1, 1, 3, 4), t(1, 1, 3, 4)
    ),
)
add(
    "attention-long-keys",
    lambda t: F.scaled_dot_product_attention(*(plain(t, 1, 1, n, 4) for n in (3, N, N))),
)
add("log_softmax", lambda t, d: (t(N, 40) * 8).log_softmax(d).detach(), dim=[0, 1])
add(
    "segment_reduce",
    lambda t, how: torch.segment_reduce(t(N, 2), how, lengths=torch.tensor([N - 9, 9])),
    reduce=["sum", "mean", "prod"],
)
add(
    "grid_sample",
    lambda t, m: F.grid_sample(t(1, 2, 2, 2), plain(t, 1, 60, 60, 2) - 1, m, align_corners=False),
    mode=["bilinear", "nearest", "bicubic"],
)
add(
    "grid_sample-3d",
    lambda t: F.grid_sample(t(1, 1, 2, 2, 2), plain(t, 1, 9, 20, 20, 3) - 1, align_corners=False),
)
add("affine_grid", lambda t: F.affine_grid(t(1, 2, 3), (1, 1, 60, 60), False)[:, 30:, 30:])

for dims in (1, 2, 3):
    side = round(N ** (1 / dims))
    layouts = [False] if dims == 1 else [False, True]

    def image(t, side, last, dims=dims):
        sides = [side] * dims
        return t(1, *sides, 2).movedim(-1, 1) if last else t(1, 2, *sides)

    def pool(kind, dims=dims):
        return getattr(F, f"{kind}_pool{dims}d")

    def peaked(x):
        return x + 8 * (torch.arange(x[0, 0].numel()) == x[0, 0].numel() // 2).view(x.shape[2:])

    odd = side | 1
    for name, case in {
        "avg_pool": lambda t, c, i=image, p=pool, s=side: p("avg")(i(t, s, c), s),
        "avg_pool-overlapping": lambda t, c, i=image, p=pool, s=side: p("avg")(
            i(t, s, c), s, 1, s // 2
        ),
        "max_pool": lambda t, c, i=image, p=pool, s=odd: p("max")(peaked(i(t, s, c)), s, 1, s // 2),
        "adaptive_avg_pool": lambda t, c, i=image, p=pool, s=side: p("adaptive_avg")(
            i(t, 2 * s, c), 2
        ),
        "adaptive_avg_pool-up": lambda t, c, i=image, p=pool, s=side: p("adaptive_avg")(
            i(t, 2, c), 2 * s
        ),
        "adaptive_max_pool-up": lambda t, c, i=image, p=pool, s=side: p("adaptive_max")(
            i(t, 2, c), 2 * s
        ),
        "replicate": lambda t, c, i=image, s=side, d=dims: F.pad(
            i(t, 1, c), [s // 2] * 2 * d, "replicate"
        ),
        "reflect": lambda t, c, i=image, d=dims: F.pad(i(t, 5, c), [4] * 2 * d, "reflect"),
    }.items():
        add(f"{name}-{dims}d", case, channels_last=layouts)
    for mode in [
        "nearest",
        "nearest-exact",
        *[["linear"], ["bilinear", "bicubic"], ["trilinear"]][dims - 1],
    ]:
        add(
            f"interpolate-{mode}-{dims}d",
            lambda t, c, i=image, s=side, m=mode: F.interpolate(i(t, 2, c), 2 * s, mode=m),
            channels_last=layouts,
        )
add(
    "fractional_max_pool",
    lambda t: F.fractional_max_pool2d(
        F.pad(t(1, 1, 1, 1), [40] * 4), 41, output_size=40, _random_samples=plain(t, 1, 1, 2) * 0
    ),
)
add(
    "antialias",
    lambda t, m: F.interpolate(t(1, 1, 2, N), 2, mode=m, antialias=True),
    mode=["bilinear", "bicubic"],
)

for reduction in ("mean", "sum"):
    for name, case in {
        "nll_loss": lambda t, r: F.nll_loss(t(N, 5), ids(N), plain(t, 5), reduction=r),
        "nll_loss2d": lambda t, r: F.nll_loss(
            t(2, 5, 50, 30), ids(2, 50, 30), plain(t, 5), reduction=r
        ),
        "cross_entropy": lambda t, r: F.cross_entropy(
            t(N, 5), ids(N), reduction=r, label_smoothing=0.1
        ),
        "mse_loss": lambda t, r: F.mse_loss(t(N), -t(N), reduction=r),
        "huber_loss": lambda t, r: F.huber_loss(t(N), -t(N), reduction=r),
        "smooth_l1_loss": lambda t, r: F.smooth_l1_loss(t(N), -t(N), reduction=r),
        "binary_cross_entropy": lambda t, r: F.binary_cross_entropy(
            t(N) / 4, plain(t, N) / 2, reduction=r
        ),
    }.items():
        add(name, case, reduction=[reduction])

# The sum is past float16's range, and the result is not.
for name in (
    "mse_loss",
    "l1_loss",
    "huber_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "binary_cross_entropy_with_logits",
):
    add(f"{name}-overflow", lambda t, n=name: getattr(F, n)(plain(t, 40 * N), -plain(t, 40 * N)))
for name in ("mean", "var", "std", "norm", "logsumexp", "softmax", "log_softmax"):
    add(f"{name}-overflow", lambda t, n=name: getattr(plain(t, 40 * N), n)(dim=0))
add(
    "binary_cross_entropy-overflow",
    lambda t: F.binary_cross_entropy(plain(t, 40 * N) / 4, plain(t, 40 * N) / 2),
)
add("nll_loss-overflow", lambda t: F.nll_loss(t(N, 5) * 32, ids(N)))
add("dist-overflow", lambda t: plain(t, 40 * N).dist(-plain(t, 40 * N)))
add("avg_pool-overflow", lambda t: F.adaptive_avg_pool2d(plain(t, 1, 2, 40, N), 1))


def batch_norm(x, weight, bias, training=True):
    mean, variance = weight.detach().clone(), bias.detach().clone()
    return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance


for name, norm in {
    "layer_norm": lambda x, w, b: F.layer_norm(x.movedim(1, -1), w.shape, w, b),
    "layer_norm-bias-only": lambda x, w, b: F.layer_norm(x.movedim(1, -1), b.shape, None, b),
    "group_norm": lambda x, w, b: F.group_norm(x, 2, w, b),
    "instance_norm": lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    "batch_norm": batch_norm,
    "batch_norm-legit": lambda x, w, b: torch._native_batch_norm_legit(x, w, b, True, 0.1, 1e-5)[0],
    "batch_norm-with-update": lambda x, w, b: torch.ops.aten._batch_norm_with_update(
        x, w, b, w.detach().clone(), b.detach().clone(), 0.1, 1e-5
    )[0],
    "batch_norm-eval": lambda x, w, b: batch_norm(x, w, b, training=False),
}.items():
    for layout, make in {
        # Nearer to zero, or float32's own error in the mean would show in float16.
        "many": lambda t: t(N, 8, 4, 2) - 0.875,
        "large": lambda t: t(2, 8, 60, 50),
        "channels_last": lambda t: t(N // 10, 5, 4, 8).movedim(-1, 1),
    }.items():
        add(f"{name}-{layout}", lambda t, n=norm, x=make: n(x(t), t(8), t(8)))
        add(f"{name}-{layout}-mixed", lambda t, n=norm, x=make: n(x(t), t(8).float(), t(8).float()))
add("rms_norm", lambda t: F.rms_norm(t(N, 8), (8,), t(8)))
