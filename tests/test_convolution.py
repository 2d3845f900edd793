"""The CPU's kernels against plain torch in float64."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from orray.engine import hardware
from orray.models.folding import settle
from orray.models.norms import use_group_norm
from orray.ops.convolution import choose_cpu_kernels, folded_conv, patch_conv
from orray.ops.cpu import compiler, filtering, products
from orray.ops.cpu.norm import batch_norm
from orray.ops.cpu.winograd import filtered, transformed
from orray.ops.pieces import in_pieces


@pytest.fixture
def small_too(monkeypatch):
    """Kernels take maps of any size."""
    monkeypatch.setattr(compiler, "WORTH_A_CALL", 0)
    monkeypatch.setattr(filtering, "CALL_COST", 0)
    monkeypatch.setattr(filtering, "TRANSFORM_COST", 0)
    monkeypatch.setattr(filtering, "DIRECT_COST", 1.2)
    monkeypatch.setattr("orray.ops.cpu.winograd.PIECE", 8)
    filtering.cheapest.cache_clear()
    torch.manual_seed(0)
    yield
    filtering.cheapest.cache_clear()


def results(function, inputs, dtype, weights=()):
    """Outputs, and the gradients of a fixed random sum of them."""
    inputs = [tensor.detach().to(dtype).requires_grad_() for tensor in inputs]
    outputs = function(*inputs)
    above = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    wanted = [*inputs, *(weight for weight in weights if weight.requires_grad)]
    return [outputs.detach(), *torch.autograd.grad(outputs, wanted, above.to(outputs.dtype))]


def assert_near(found, expected, tolerance=2e-5):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


def assert_same_after_choosing(model, inputs, tolerance=2e-5, run=lambda model: model):
    exact = copy.deepcopy(model).double()
    hardware.place(model, inputs.device)
    choose_cpu_kernels(model)
    model = copy.deepcopy(model)  # A copy must train its own weights.
    found = results(run(model), [inputs], torch.float32, model.parameters())
    assert_near(found, results(run(exact), [inputs], torch.float64, exact.parameters()), tolerance)
    torch.testing.assert_close(
        model.state_dict(), exact.state_dict(), check_dtype=False, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("shape", "stride", "padding", "dilation"),
    [
        *((shape, 1, 1, 1) for shape in [(2, 2), (4, 4), (7, 11), (2, 7, 5)]),
        *((shape, 2, 1, 1) for shape in [(4, 3), (15, 16)]),
        ((6, 9), 1, 0, 1),
        ((13, 16), 1, 2, 2),
    ],
)
def test_minimal_filtering_equals_the_convolution(small_too, shape, stride, padding, dilation):
    maps, weight = torch.randn(3, 32, *shape), torch.randn(48, 32, *[3] * len(shape))
    layout = [(setting,) * len(shape) for setting in (stride, padding, dilation)]
    plan = filtering.cheapest(maps.shape, weight.shape, *layout)
    plain = partial(
        F.conv2d if len(shape) == 2 else F.conv3d, stride=stride, padding=padding, dilation=dilation
    )
    found = results(
        lambda maps, weight: filtered(maps, transformed(weight, plan), None, plan),
        [maps, weight],
        torch.float32,
    )
    assert_near(found, results(plain, [maps, weight], torch.float64))


@pytest.mark.parametrize("by_kernel", [False, True])
@pytest.mark.parametrize(("height", "length"), [(1, 16), (13, 528), (301, 32)])
def test_small_products_equal_bmm(monkeypatch, height, length, by_kernel):
    monkeypatch.setattr(products, "IS_AVX2", by_kernel)
    wide, narrow = torch.randn(3, height, length), torch.randn(3, height, 32)
    filters, earlier = torch.randn(2, 3, 32, length)
    for left, right in (wide, filters.mT), (narrow, filters), (narrow.mT, wide):
        assert_near([products.multiply(left, right)], [left.double() @ right.double()])
    expected = earlier.double() + narrow.mT.double() @ wide.double()
    assert_near([products.multiply(narrow.mT, wide, onto=earlier)], [expected])


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(16, 24, 1, (2, 3)),
        nn.Conv2d(16, 16, 1, padding=1),
        nn.Conv2d(16, 16, 1, groups=2),
        nn.Conv2d(16, 16, 3, padding=1, groups=2, bias=False),
        nn.Conv2d(16, 24, 3, padding=1, bias=False),
        nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect", bias=False),
        nn.Conv2d(16, 16, 3, padding="same", bias=False),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.MaxPool2d(2, dilation=2),
        nn.Sequential(nn.BatchNorm2d(16, momentum=None), nn.ReLU()),
        nn.Sequential(nn.BatchNorm2d(16, affine=False), nn.ReLU()),
    ],
    ids=str,
)
def test_unusual_layers_compute_the_same(small_too, layer):
    assert_same_after_choosing(layer, torch.randn(3, 16, 8, 10))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "layer", [nn.MaxPool2d(3, 2, 1), nn.MaxPool3d((2, 3, 3), (2, 1, 1), (0, 1, 1))], ids=str
)
def test_pooling_breaks_ties_as_torch_does_and_keeps_nan(small_too, layer, dtype):
    maps, ours = torch.randint(-4, 0, (2, 32, *[5, 7, 6][type(layer) is nn.MaxPool2d :])), copy.copy(layer)
    choose_cpu_kernels(ours)
    tolerance = 1e-6 if dtype == torch.float32 else 0.02
    assert_near(results(ours, [maps], dtype), results(layer, [maps], torch.float64), tolerance)
    maps = maps.to(dtype).where(torch.rand(maps.shape) > 0.05, torch.nan)
    torch.testing.assert_close(ours(maps), layer(maps), equal_nan=True)


@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 300), (torch.bfloat16, 1)])
@pytest.mark.parametrize(("count", "rectifies"), [(1, False), (1, True), (2, True)])
def test_a_fused_norm_equals_its_parts(count, rectifies, dtype, mean):
    torch.manual_seed(0)
    norm, inputs = nn.BatchNorm2d(32), torch.randn(count, 3, 32, 5, 7).to(dtype)
    inputs[0] += mean  # Far from zero, a mean of squares would cancel.
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    exact = copy.deepcopy(norm).double()

    def parts(maps, shortcut=0):
        return (exact(maps) + shortcut).relu() if rectifies else exact(maps)

    def fused(maps, shortcut=None):
        return batch_norm(maps, norm, shortcut, rectifies)

    found, expected = (
        results(fused, inputs, dtype, norm.parameters()),
        results(parts, inputs, torch.float64, exact.parameters()),
    )
    assert_near(found, expected, 1e-4 if dtype == torch.float32 else 2**-8)
    assert_near(norm.buffers(), exact.buffers())


def small_resnet(name, **options):
    options |= {"channels": (16, 16, 16, 16), "layers": (1, 1, 1, 1), "zero_init_last": False}
    return timm.create_model(name, in_chans=1, num_classes=0, **options)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("resnet18", nn.Module.train),
        ("resnet18", nn.Module.eval),
        ("resnet18", use_group_norm),
        ("resnet18", lambda model: model.layer2.requires_grad_(False)),
        ("resnet50d", nn.Module.train),
        ("seresnet18", nn.Module.train),
    ],
)
def test_a_resnet_computes_and_stores_the_same(small_too, name, change):
    change(model := small_resnet(name))
    assert_same_after_choosing(model, torch.randn(4, 1, 40, 40), 1e-3)


def test_a_resnet_in_mixed_precision_is_as_exact_as_torchs(small_too):
    model, images = small_resnet("resnet18"), torch.randn(8, 1, 40, 40)
    choose_cpu_kernels(ours := copy.deepcopy(model))
    exact = model(images)
    with hardware.autocast(images.device, "bf16"):
        found, plain = ours(images), model(images)
    assert found.dtype == plain.dtype and (found - exact).norm() < 1.5 * (plain - exact).norm()


def test_a_resnet_may_run_again_for_its_gradients(small_too):
    model, images = small_resnet("resnet18"), torch.randn(8, 1, 40, 40)
    assert_same_after_choosing(model, images, 1e-3, lambda model: partial(in_pieces, model, model, 2))


def test_results_do_not_depend_on_the_number_of_threads(small_too, monkeypatch):
    model = nn.Sequential(nn.Conv2d(48, 48, 3, 1, 1, bias=False), nn.BatchNorm2d(48), nn.MaxPool2d(3, 2, 1))
    choose_cpu_kernels(model)
    images, found = torch.randn(2, 48, 8, 7), []
    for threads in (1, 4, 7):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(results(model, [images], torch.float32, model.parameters()))
    torch.testing.assert_close(found[1:], [found[0]] * 2, atol=0, rtol=0)


@pytest.mark.parametrize("rate", [1, 2])
@torch.no_grad()
def test_a_settled_network_gives_the_same_on_several_threads(small_too, rate):
    network = nn.Sequential(nn.Conv2d(32, 16, 3, 1, rate, rate, bias=False), nn.BatchNorm2d(16))
    network(images := 1 + torch.randn(12, 32, 16, 21))
    settled = settle(copy.deepcopy(network))
    with ThreadPoolExecutor(3) as pool:
        found = torch.cat(list(pool.map(torch.no_grad()(settled), images.chunk(6))))
    assert_near([found], [network.double().eval()(images.double())])
    assert len(settled[0].filters) == 1


@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (1, 2)])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 4)])
def test_patches_equal_conv2d(shape, stride):
    images, weight = torch.randn(3, 5, *shape).double(), torch.randn(4, 5, 3, 3).double()
    torch.testing.assert_close(patch_conv(images, weight, stride), F.conv2d(images, weight, None, stride, 1))


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (1, 1, 0), ((5, 3, 1), (2, 1, 2), (0, 1, 0))]
)
@pytest.mark.parametrize("frames", [5, 8])
def test_folded_frames_equal_conv3d(kernel, stride, padding, frames):
    layer, clips = nn.Conv3d(3, 4, kernel, stride, padding).double(), torch.randn(2, 3, frames, 7, 6).double()
    torch.testing.assert_close(folded_conv(clips, layer), layer(clips))


@pytest.mark.parametrize(
    ("kind", "stride", "shape"), [(nn.Conv3d, 1, (2, 6, 6)), (nn.Conv2d, 2, (1, 1)), (nn.Conv2d, 2, (2, 2))]
)
@pytest.mark.parametrize("bias", [False, True])
def test_mixed_precision_gradients_on_a_cpu_are_near_the_exact_ones(kind, stride, shape, bias):
    torch.manual_seed(0)
    layer, images = kind(96, 96, 3, stride, 1, bias=bias), torch.randn(16, 96, *shape)
    (exact,) = torch.autograd.grad(layer(images).square().sum(), layer.weight)
    hardware.place(layer, images.device)
    choose_cpu_kernels(layer)
    with hardware.autocast(images.device, "bf16"):
        (found,) = torch.autograd.grad(layer(images).float().square().sum(), layer.weight)
    assert (found - exact).norm() < 0.02 * exact.norm()
