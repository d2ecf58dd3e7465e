// What a server says about itself.
#pragma once

#include <string>
#include <vector>

namespace opserve {

struct AttributeInfo {
  std::string name;
  std::string accepts;        // In words, such as "a positive number".
  std::string default_value;  // As it would be written inline; empty if there is none.
  bool required = false;
};

struct OperatorInfo {
  std::string name;
  std::string summary;
  std::vector<AttributeInfo> attributes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> types;  // Those that the first input may have, such as "FP32".
};

// A chain that the server has a name for.
struct PipelineInfo {
  std::string name;
  std::string chain;
};

struct OperatorList {
  std::vector<OperatorInfo> operators;
  std::vector<AttributeInfo> chain_attributes;  // The x_ and y_ attributes, which all of them take.
  std::vector<PipelineInfo> pipelines;
};

struct ServerStatus {
  struct Device {
    std::string backend;
    std::string name;
    bool hardware = false;  // True for a hardware GPU; false for the CPU and for software drivers.
    bool up = false;
  };

  std::string version;
  bool ready = false;
  std::vector<Device> devices;
};

}  // namespace opserve
