#include "client/cli/report/words.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr std::string_view kBeforeCure = "; ";

}  // namespace

std::string NumberText(const Value& value, int decimals) {
  if (value.is_count) return WithCommas(std::llround(*value.number));
  const double size = std::abs(*value.number);
  const bool extreme = size != 0 && (size < 1e-3 || size >= 1e9);
  return extreme ? absl::StrFormat("%.2e", *value.number) : absl::StrFormat("%.*f", decimals, *value.number);
}

bool IsFault(std::string_view reason) { return reason.find(kBeforeCure) != std::string_view::npos; }

std::string CauseOf(std::string_view reason) { return std::string(reason.substr(0, reason.find(kBeforeCure))); }

std::string SignedText(double number) {
  const double size = std::abs(number);
  return size != 0 && (size < 1e-5 || size >= 1e9) ? absl::StrFormat("%+.2e", number)
                                                   : absl::StrFormat("%+.6f", number);
}

std::string ExactText(double number) {
  if (number == std::trunc(number) && std::abs(number) < 1e15) return absl::StrFormat("%.0f", number);
  char digits[32];
  return {digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr};
}

std::string RoughCount(double count) {
  if (count < 999.5) return absl::StrFormat("%.*f", count > 0 && count < 1 ? 1 : 0, count);
  const char* unit = "kMBT";
  for (count /= 1000; count >= 999.5 && unit[1] != '\0'; count /= 1000) ++unit;
  return absl::StrFormat("%.*f%c", count < 9.995 ? 2 : count < 99.95 ? 1 : 0, count, *unit);
}

std::string RoughDuration(absl::Duration duration) {
  duration = std::max(duration, absl::ZeroDuration());
  const int64_t seconds = absl::ToInt64Seconds(duration);
  if (seconds < 1) return absl::StrFormat("0.%ds", absl::ToInt64Milliseconds(duration) / 100);
  if (seconds < 60) return absl::StrFormat("%ds", seconds);
  if (seconds < 3600) return absl::StrFormat("%dm%02ds", seconds / 60, seconds % 60);
  if (seconds < 86'400) return absl::StrFormat("%dh%02dm", seconds / 3600, seconds / 60 % 60);
  return absl::StrFormat("%dd%02dh", seconds / 86'400, seconds / 3600 % 24);
}

std::string TimeText(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone()); }

std::string DurationText(const google::protobuf::Duration& duration) {
  const absl::Duration exact = FromProto(duration);
  return absl::FormatDuration(absl::Trunc(exact, exact < absl::Seconds(1) ? absl::Milliseconds(1) : absl::Seconds(1)));
}

std::string BackendName(const v1::RunInfo& run) {
  return run.has_device() ? run.backend() + ":" + std::to_string(run.device()) : run.backend();
}

}  // namespace recmeter::client
