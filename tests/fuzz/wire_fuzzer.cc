// The wire codec against protobuf's parser. An input is four slice lengths, and then a message.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/inference.pb.h"
#include "proto/wire_codec.h"
#include "proto/wire_message.h"
#include "tests/fuzz/require.h"

namespace opserve::fuzz {
namespace {

using Request = inference::ModelInferRequest;
using Lengths = std::span<const uint8_t, 4>;

constexpr int kRaw = Request::kRawInputContentsFieldNumber;

// Each slice is an allocation of its own, so that a read past it shows. Some may be empty.
grpc::ByteBuffer Slice(std::string_view bytes, Lengths lengths) {
  std::vector<grpc::Slice> slices;
  for (size_t i = 0; i == 0 || !bytes.empty(); ++i) {
    const std::string_view part = bytes.substr(0, lengths[i % 4] + (i % 4 == 3));
    auto* copy = new char[part.size()];
    slices.emplace_back(copy, part.copy(copy, part.size()),
                        [](void* data) { delete[] static_cast<char*>(data); });
    bytes.remove_prefix(part.size());
  }
  return {slices.data(), slices.size()};
}

// Equal messages give equal bytes, even with maps and NaNs.
std::string Canonical(const Request& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&stream);
  }
  return bytes;
}

std::optional<std::string> ReadByProtobuf(const std::string& bytes) {
  Request request;
  return request.ParseFromString(bytes) ? std::optional(Canonical(request)) : std::nullopt;
}

std::optional<std::string> ReadByDecode(grpc::ByteBuffer buffer) {
  Request request;
  return wire::Decode(buffer, request) ? std::optional(Canonical(request)) : std::nullopt;
}

// Takes out a field of bytes and a nested message, and puts them back.
std::optional<std::string> ReadBySplit(const grpc::ByteBuffer& buffer) {
  const wire::Message message(buffer);
  wire::Message::Ranges raw;
  wire::Message::Ranges inputs;
  std::string rest;
  Request request;
  if (!message.Split(message.whole(), {{kRaw, raw}, {Request::kInputsFieldNumber, inputs}}, rest) ||
      !request.ParseFromString(rest)) {
    return std::nullopt;
  }
  for (const auto range : raw) message.Append(range, *request.add_raw_input_contents());
  for (const auto range : inputs) {
    rest.clear();
    if (!message.Split(range, {}, rest) || !request.add_inputs()->ParseFromString(rest)) {
      return std::nullopt;
    }
  }
  return Canonical(request);
}

void CheckEncoding(Request request, bool lend) {
  const std::string whole = Canonical(request);
  const auto raw = std::make_shared<std::vector<std::string>>(request.raw_input_contents().begin(),
                                                              request.raw_input_contents().end());
  std::vector<wire::Payload> payloads;
  for (const std::string& bytes : *raw) {
    payloads.push_back({std::as_bytes(std::span(bytes)), lend ? raw : nullptr});
  }
  request.clear_raw_input_contents();
  Require(ReadByDecode(wire::Encode(request.SerializeAsString(), kRaw, payloads)) == whole,
          "Encode loses nothing");

  grpc::ByteBuffer nested = wire::Encode(request.SerializeAsString(), kRaw, payloads, kRaw);
  Require(wire::Decode(nested, request) && request.raw_input_contents_size() == 1 &&
              ReadByProtobuf(request.raw_input_contents(0)) == whole,
          "Encode nests a message whole");
}

void Check(const std::string& bytes, Lengths lengths) {
  const std::optional<std::string> expected = ReadByProtobuf(bytes);
  const std::optional<std::string> split = ReadBySplit(Slice(bytes, lengths));
  const grpc::Slice whole(bytes);
  Require(split == ReadBySplit({&whole, 1}), "slicing makes no difference");
  Require(!split || split == expected, "Split reads nothing but what protobuf reads");
  if (!expected) return;
  Require(ReadByDecode(Slice(bytes, lengths)) == expected, "Decode reads what protobuf reads");

  // Split may refuse what no writer of this schema sends, such as groups.
  Request request;
  Require(request.ParseFromString(bytes), "protobuf agrees with itself");
  request.DiscardUnknownFields();
  const std::string written = Canonical(request);
  Require(written.size() > 2 * wire::Message::kMaxFields ||
              ReadBySplit(Slice(written, lengths)) == written,
          "Split reads what protobuf writes");
  CheckEncoding(std::move(request), lengths[0] % 2 == 0);
}

}  // namespace
}  // namespace opserve::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using opserve::fuzz::Lengths;
  if (size < Lengths::extent) return -1;
  opserve::fuzz::Check({data + Lengths::extent, data + size}, Lengths(data, Lengths::extent));
  return 0;
}
