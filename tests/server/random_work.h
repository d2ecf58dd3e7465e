#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "proto/inference.pb.h"
#include "tests/reference/expected.h"

namespace opserve {

// Requests of mixed operators, shapes and attribute values, with their right answers.
class RandomWork {
 public:
  struct Input {
    std::string name;
    std::vector<int64_t> shape;
    std::vector<float> values;
  };

  struct Item {
    inference::ModelInferRequest AsMessage() const;

    // `y` is the output called `output`.
    bool IsAnsweredBy(std::span<const float> y) const;

    std::string model;
    std::vector<Input> inputs;
    std::string output = "y";
    std::vector<reference::Expected> expected;
  };

  explicit RandomWork(unsigned seed) : random_(seed) {}

  // The tensors have up to some thousands of elements, times `scale`.
  Item Next(int scale = 1);

 private:
  int Integer(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  float Real(float low, float high) { return std::uniform_real_distribution(low, high)(random_); }
  Input X(std::vector<int64_t> shape);

  Item Activation(int scale);
  Item Softmax(int scale);
  Item TopK(int scale);
  Item RoiPool(int scale);

  std::mt19937 random_;
};

}  // namespace opserve
