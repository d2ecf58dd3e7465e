#pragma once

#include <memory>
#include <string>
#include <vector>

namespace opserve {

struct FakeOptions {
  std::string address = "127.0.0.1:0";
  // PEM text. A certificate turns TLS on, and `client_ca` makes it mutual.
  std::string certificate{};
  std::string key{};
  std::string client_ca{};
};

// A server in this process that notes its calls, and misbehaves as opserved never would. The model
// name says how, for a unary call and on a stream alike:
//
//   stall           never answers
//   fail            gives an error whose message is kControlText
//   control         gives a sound answer whose names are kControlText
//   plain           gives a sound `y`, and no parameters
//   short, negative, overflow, type, unpaired, nothing, scale
//                   give an answer that is malformed in that respect
//   hang up         ends a stream without an answer; a unary call is plain
//   too large       ends a stream with RESOURCE_EXHAUSTED
//   device hangs    gives UNAVAILABLE, and says that it may still write
//   no code         gives a stream an error that has no code
//
// It accepts any shared-memory region. Its status is "not ready", and all text of its Admin service
// is kControlText.
class FakeServer {
 public:
  static constexpr const char* kControlText = "a\x1b[2Jb";

  struct Call {
    std::string model;
    bool streamed;
    std::string peer;  // Differs for each TCP connection.
    std::string authorization;
    std::string identity;  // From the client's certificate.
    int64_t priority;
    int64_t timeout;
  };

  explicit FakeServer(const FakeOptions& options = {});
  ~FakeServer();

  const std::string& address() const { return address_; }
  std::string port() const { return address_.substr(address_.rfind(':') + 1); }

  // The next `count` calls get UNAVAILABLE.
  void BeBusyFor(int count);

  // From now on, a call without it gets UNAUTHENTICATED.
  void RequireToken(const std::string& token);

  // Each request for inference so far.
  std::vector<Call> calls() const;

 private:
  struct Services;
  std::unique_ptr<Services> services_;
  std::string address_;
};

}  // namespace opserve
