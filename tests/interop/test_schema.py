"""proto/inference.proto against the descriptors that tritonclient ships."""

import subprocess
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2
from tritonclient.grpc import model_config_pb2, service_pb2

SCHEMA = Path(__file__).parents[2] / "proto/inference.proto"


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    output = tmp_path_factory.mktemp("schema") / "descriptors"
    subprocess.run(["protoc", "-I", SCHEMA.parent, "-o", output, SCHEMA.name], check=True)
    return descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file[0]


@pytest.fixture(scope="module")
def theirs():
    return descriptor_pb2.FileDescriptorProto.FromString(service_pb2.DESCRIPTOR.serialized_pb)


def fields_by_message(messages, scope):
    """All that the wire and generated code depend on, for nested messages too."""
    result = {}
    for message in messages:
        name = f"{scope}.{message.name}"
        result[name] = {
            field.name: (
                field.number,
                field.type,
                field.type_name,
                field.label,
                field.HasField("oneof_index") and message.oneof_decl[field.oneof_index].name,
            )
            for field in message.field
        }
        result |= fields_by_message(message.nested_type, name)
    return result


def methods(file):
    return {
        f"{file.package}.{service.name}/{method.name}": (
            method.input_type,
            method.output_type,
            method.client_streaming,
            method.server_streaming,
        )
        for service in file.service
        for method in service.method
    }


# Clients need only some fields of these.
PARTIAL = {"ModelConfig", "ModelInput", "ModelStatistics", "InferStatistics"}


def test_every_message_has_the_same_fields(ours, theirs):
    config = descriptor_pb2.FileDescriptorProto.FromString(
        model_config_pb2.DESCRIPTOR.serialized_pb
    )
    got = fields_by_message(ours.message_type, ours.package)
    expected = fields_by_message([*theirs.message_type, *config.message_type], theirs.package)
    for name in (f"inference.{message}" for message in PARTIAL):
        expected[name] = {field: expected[name][field] for field in got[name]}
    assert "inference.ModelInferRequest.InferInputTensor" in got
    assert got == {name: expected[name] for name in got}


def test_every_method_has_the_same_signature(ours, theirs):
    got, expected = methods(ours), methods(theirs)
    assert "inference.GRPCInferenceService/ModelInfer" in got
    assert got == {name: expected[name] for name in got}
