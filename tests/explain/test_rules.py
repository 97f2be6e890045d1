import pytest
from packaging.version import Version

from envsolve.stacks.rules import applicable, broken, fires


def test_the_signature_that_a_rule_names_exists(shipped):
    causes = {*shipped.signatures, *(change.id for change in shipped.changes)}
    assert {rule.signature for rule in shipped.rules.values() if rule.signature} <= causes


def test_every_pattern_compiles(shipped):
    assert all(row.expressions for row in shipped.signatures.values())


@pytest.mark.parametrize(
    ("pins", "faults"),
    [
        ("torch=2.2.2 numpy=2.0.0", {"numpy2"}),
        ("torch=2.2.2 numpy=1.26.4 setuptools=82.0.0", set()),
        ("torch=2.4.0 numpy=2.0.0", set()),
        ("torch=2.1.2 setuptools=70.3.0", {"setuptools70"}),
        ("torch=2.1.2 setuptools=81.0.0", set()),
        ("torch=1.8.0 setuptools=82.0.0", {"setuptools82"}),
        ("torch=1.10.2 setuptools=65.0.0", set()),
        ("torch=1.10.2 setuptools=65.0.0 tensorboard=2.10.0", {"setuptools59"}),
        ("tensorboard=2.8.0 protobuf=3.20.3", set()),
        ("tensorboard=2.8.0 protobuf=4.21.0", {"protobuf-tensorboard"}),
        ("torch=2.0.1 transformers=4.49.0", set()),
        ("torch=2.0.1 transformers=4.51.3", {"transformers-4.50"}),
        ("torch=2.4.1 transformers=5.15.0", {"transformers-5.15"}),
        ("bagua=0.9.2 nccl=2.9.9 pydantic=2.0", {"bagua-nccl", "bagua-pydantic"}),
        ("torch=2.1.2 mkl=2025.0", set()),
        ("numpy=1.26.4 pyarrow=25.0.1", set()),
        ("numpy=1.26.4 pyarrow=26.0.0", {"pyarrow-numpy1"}),
        ("numpy=2.0.2 pyarrow=14.0.2", {"numpy2-pyarrow"}),
        ("numpy=2.0.2 pyarrow=16.0.0 faiss-cpu=1.9.0 faiss-gpu=1.14.3 pyannote-audio=3.3.1", set()),
        ("numpy=2.0.2 faiss-cpu=1.8.0 faiss-gpu=1.7.2", {"numpy2-faiss-cpu", "numpy2-faiss-gpu"}),
        ("datasets=2.14.6 pyarrow=21.0.0", {"datasets-pyarrow"}),
        ("datasets=2.14.7 pyarrow=21.0.0", set()),
        ("sklearn=0.0.post12", {"sklearn-stub"}),
        ("sklearn=0.0 outlines=0.1.0", set()),
        ("outlines=0.0.46", {"pyairports-placeholder"}),
        ("torch=2.3.1 cuda=11.8 onnxruntime-gpu=1.18.1", set()),
        ("torch=2.3.1 cuda=11.8 onnxruntime-gpu=1.19.0", {"onnxruntime-cuda11", "onnxruntime-cudnn8"}),
        ("torch=2.4.0 cuda=11.8 onnxruntime-gpu=1.18.1", {"onnxruntime-cudnn9"}),
        ("torch=2.4.0 cuda=12.1 onnxruntime-gpu=1.26.0", set()),
        ("torch=2.9.0 cuda=12.8 onnxruntime-gpu=1.27.0", {"onnxruntime-cuda12"}),
        ("torch=2.9.0 cuda=13.0 onnxruntime-gpu=1.26.0", {"onnxruntime-cuda13"}),
        ("torch=2.3.1 onnxruntime-gpu=1.27.0", set()),
        ("torch=2.2.1 dgl=2.1.0 torchdata=0.7.1", set()),
        ("torch=2.2.2 dgl=2.1.0 torchdata=0.8.0", {"dgl-graphbolt", "torchdata-dill"}),
        ("torch=2.3.0 torchdata=0.7.1", {"torchdata-dill-flag"}),
        ("torchtext=0.18.0 dgl=2.1.0 torchdata=0.10.0", {"torchtext-datapipes", "dgl-datapipes"}),
        ("torch=2.5.1 torchao=0.12.0", set()),
        ("torch=2.5.1 torchao=0.13.0", {"torchao-int1"}),
        ("pyannote-audio=3.3.0 numpy=2.0.2 torchaudio=2.9.0", {"numpy2-pyannote", "pyannote-torchaudio"}),
        ("mmdet=3.3.0 mmcv=2.1.0", set()),
        ("mmdet=3.3.0 mmcv=2.2.0", {"mmdet-3.2"}),
        ("mmdet=3.1.0 mmcv=2.1.0", {"mmdet-3.0"}),
        ("vllm=0.11.0 transformers=5.0.0", {"vllm-transformers5"}),
    ],
)
def test_the_edges_of_the_rules(shipped, pins, faults):
    known = {name: Version(version) for name, version in (pin.split("=") for pin in pins.split())}
    rules = applicable(shipped, "linux-64", "pypi")
    assert {rule.id for rule in rules if fires(rule, known) and broken(rule, known)} == faults


@pytest.mark.parametrize(
    ("pins", "added"),
    [
        ("deepface=0.0.87 retina-face=0.0.15 tensorflow=2.16.1", set()),
        ("deepface=0.0.88 retina-face=0.0.16 tensorflow=2.15.1", set()),
        ("deepface=0.0.88 tensorflow=2.16.1", {"tf-keras"}),
        ("retina-face=0.0.16 tensorflow=2.16.1", {"tf-keras"}),
        ("deepface=0.0.102", set()),
        ("deepface=0.0.103", {"werkzeug"}),
    ],
)
def test_the_edges_of_the_rules_that_add_a_package(shipped, pins, added):
    known = {name: Version(version) for name, version in (pin.split("=") for pin in pins.split())}
    rules = [rule for rule in applicable(shipped, "linux-64", "pypi") if fires(rule, known)]
    assert {name for rule in rules for name in rule.adds} == added
