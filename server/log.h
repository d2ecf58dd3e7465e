// The server's log, on standard error: a line for each event, with named fields. Thread-safe.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace opserve {

enum class LogFormat : uint8_t { kText, kJson };
enum class Severity : uint8_t { kInfo, kWarning, kError };

struct LogField {
  std::string_view name;
  std::string value;  // Any bytes. An empty field is left out.
};

// Call it before any other thread starts.
void StartLog(LogFormat format);

// `message` is the server's own text; what callers or drivers wrote belongs in fields.
void Log(Severity severity, std::string_view message, std::initializer_list<LogField> fields = {});

// Callers can cause any number of these. So each status code gets a burst of lines and then one a
// second, which says how many were left out.
void LogFailedRequest(const std::string& id, const std::string& model, const std::string& peer,
                      const absl::Status& error);

}  // namespace opserve
