#include "server/log.h"

#include <fmt/core.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

namespace opserve {
namespace {

LogFormat log_format = LogFormat::kText;

constexpr size_t kMaxValueBytes = 4096;

// A JSON string, in ASCII alone, so that it cannot end the line or steer a terminal.
std::string Escape(std::string_view text) {
  return nlohmann::json(text.substr(0, kMaxValueBytes))
      .dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

class RateLimit {
 public:
  // Nothing if this line must be left out, else how many were since the last.
  std::optional<uint64_t> Pass() {
    using std::chrono::steady_clock;
    constexpr std::chrono::seconds kInterval(1);
    constexpr int kBurst = 10;
    const steady_clock::time_point now = steady_clock::now();
    const std::lock_guard lock(mutex_);
    next_ = std::max(next_, now - (kBurst - 1) * kInterval);
    if (next_ > now) return ++left_out_, std::nullopt;
    next_ += kInterval;
    return std::exchange(left_out_, 0);
  }

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::time_point::min();
  uint64_t left_out_ = 0;
};

}  // namespace

void StartLog(LogFormat format) {
  log_format = format;
  spdlog::set_default_logger(spdlog::stderr_color_mt("opserved"));
  spdlog::set_pattern(format == LogFormat::kJson ? R"({"time":"%Y-%m-%dT%T.%e%z","level":"%l",%v})"
                                                 : "[%Y-%m-%d %T.%e] [%^%l%$] %v");
}

void Log(Severity severity, std::string_view message, std::initializer_list<LogField> fields) {
  const bool json = log_format == LogFormat::kJson;
  std::string line = json ? R"("message":)" + Escape(message) : std::string(message);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += json ? fmt::format(R"(,"{}":{})", name, Escape(value))
                 : fmt::format(" {}={}", name, Escape(value));
  }
  constexpr std::array kLevels = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  spdlog::log(kLevels.at(static_cast<size_t>(severity)), "{}", line);
}

void LogFailedRequest(const std::string& id, const std::string& model, const std::string& peer,
                      const absl::Status& error) {
  // By code, so that a flood of one fault does not hide another.
  static std::array<RateLimit, static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1> limits;
  const std::optional<uint64_t> left_out = limits.at(static_cast<size_t>(error.code())).Pass();
  if (!left_out) return;
  Log(Severity::kWarning, "A request failed",
      {{"code", absl::StatusCodeToString(error.code())},
       {"id", id},
       {"model", model},
       {"peer", peer},
       {"error", std::string(error.message())},
       {"left_out", *left_out == 0 ? "" : std::to_string(*left_out)}});
}

}  // namespace opserve
