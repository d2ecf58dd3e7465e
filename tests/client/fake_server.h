#pragma once

#include <memory>
#include <string>

namespace opserve {

// A server in this process that misbehaves as opserved never would. The model name says how:
//
//   stall           never answers
//   fail            gives an error whose message is kControlText
//   control         gives a sound answer whose names are kControlText
//   short, negative, overflow, type, unpaired, nothing, scale
//                   give an answer that is malformed in that respect
//
// Its status is "not ready", and all text of its Admin service is kControlText.
class FakeServer {
 public:
  static constexpr const char* kControlText = "a\x1b[2Jb";

  FakeServer();
  ~FakeServer();

  const std::string& address() const { return address_; }

  // How many calls have begun to stall.
  int stalled() const;

 private:
  struct Services;
  std::unique_ptr<Services> services_;
  std::string address_;
};

}  // namespace opserve
