#include "metrics/families/arguments.h"

#include <cfloat>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "metrics/families/catalogue.h"
#include "metrics/query_kinds.h"
#include "metrics/quote.h"

namespace recmeter {
namespace {

constexpr int32_t kMaxSegments = 4096;
constexpr int32_t kMaxScoreBins = 65'536;

std::optional<std::string> Unescape(const std::string& text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      if (text.size() - i < 3 || std::from_chars(&text[i + 1], &text[i + 3], byte, 16).ptr != &text[i + 3]) return {};
      if (byte > 0x7F) return {};  // It could leave the text invalid as UTF-8.
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::optional<Flag> FlagOf(const std::string& key) {
  if (key == "weighted") return kWeighted;
  if (key == "exponential_gain") return kExponentialGain;
  if (key == "decreasing") return kDecreasing;
  if (key == "remove_single_length_sessions") return kNoSingleSessions;
  if (key == "scale_by_weights") return kScaleByWeights;
  if (key == "negative") return kNegative;
  if (key == "rank_labels") return kRankLabels;
  if (key == "bounded") return kBounded;
  return std::nullopt;
}

// Returns the rule that `value` breaks, or nothing.
std::string Apply(const std::string& key, const std::string& value, Requirement& out) {
  Accumulator& accumulator = out.accumulator;
  if (key == "input" || key == "session") {
    out.input = {value, key == "session" || accumulator.recipe == Recipe::kSegmentSums, key == "session"};
    return value.empty() ? "it names an input" : "";
  }
  if (key == "session_ids") {
    if (value == "per_batch") return "";
    accumulator.flags |= kJoinsBatches;
    if (value == "global") accumulator.flags |= kGlobalIds;
    return value == "global" || value == "consecutive" ? "" : "it is consecutive, global or per_batch";
  }
  if (key == "empty") {
    if (value == "zero") accumulator.flags |= kEmptyIsZero;
    return value == "zero" || value == "skip" ? "" : "it is skip or zero";
  }
  if (const std::optional<Flag> flag = FlagOf(key)) {
    if (value == "true") accumulator.flags |= *flag;
    return value == "true" || value == "false" ? "" : "it is true or false";
  }
  if (key == "k" || key == "num_groups" || key == "num_bins") {
    const int32_t most = key == "k" ? INT32_MAX : key == "num_groups" ? kMaxSegments : kMaxScoreBins;
    const bool has_no_cut = accumulator.recipe == Recipe::kNdcg || accumulator.recipe == kQueryNdcg ||
                            accumulator.recipe == kQueryReciprocalRank || accumulator.recipe == kQueryAveragePrecision;
    const bool fits = absl::SimpleAtoi(value, &accumulator.count) && accumulator.count <= most &&
                      (accumulator.count >= 1 || (has_no_cut && accumulator.count == -1));
    return fits ? "" : absl::StrCat("it is a whole number from 1 to ", most, has_no_cut ? ", or -1" : "");
  }
  double& number = key == "max_prediction" ? accumulator.upper : accumulator.number;
  if (!absl::SimpleAtod(value, &number) || !(std::abs(number) <= FLT_MAX / 2)) return "it is a finite number";
  if (key == "coefficient" && number < FLT_MIN) return "it is above 0";
  if (key == "max_prediction" && !(static_cast<float>(number) > static_cast<float>(accumulator.number) &&
                                   number - accumulator.number >= FLT_MIN)) {
    return "it is above min_prediction";
  }
  return "";
}

}  // namespace

absl::StatusOr<Choice> ParseChoice(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  const size_t at = parts.front().find('@');
  Choice choice{.name = parts.front().substr(0, at), .has_at = at != std::string::npos};
  if (choice.has_at) choice.arguments["k"] = parts.front().substr(at + 1);
  for (size_t i = 1; i < parts.size(); ++i) {
    const auto refuse = [&](const char* rule) {
      return absl::InvalidArgumentError(
          absl::StrCat("metric ", Quote(choice.name), " has the argument ", Quote(parts[i]), "; ", rule));
    };
    const size_t equals = parts[i].find('=');
    if (equals == std::string::npos) return refuse("write it as key=value");
    std::optional<std::string> value = Unescape(parts[i].substr(equals + 1));
    if (!value) return refuse("a % is followed by the two hex digits of an ASCII character");
    if (!choice.arguments.emplace(parts[i].substr(0, equals), *std::move(value)).second) {
      return refuse("that key comes twice");
    }
  }
  return choice;
}

std::vector<std::pair<std::string, std::optional<std::string>>> ArgumentsOf(const Metric& metric) {
  std::vector<std::pair<std::string, std::optional<std::string>>> arguments;
  for (const std::string& word : Words(metric.arguments)) {
    const size_t equals = word.find('=');
    arguments.emplace_back(word.substr(0, equals), std::nullopt);
    if (equals != std::string::npos) arguments.back().second = word.substr(equals + 1);
  }
  return arguments;
}

absl::StatusOr<Requirement> ApplyArguments(const Metric& metric, const Choice& choice) {
  Requirement requirement{.accumulator = {.recipe = metric.recipe}};
  const std::string place = "metric " + Quote(choice.name);
  for (auto& [key, value] : ArgumentsOf(metric)) {
    if (const auto given = choice.arguments.find(key); given != choice.arguments.end()) value = given->second;
    if (!value) {
      const std::string example = IsOfQueries(metric.recipe) ? "@10" : ":" + key + "=...";
      return absl::InvalidArgumentError(
          absl::StrCat(place, " needs the argument ", key, ", as in ", choice.name, example));
    }
    if (const std::string rule = Apply(key, *value, requirement); !rule.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(place, ": ", key, " is ", Quote(*value), "; ", rule));
    }
  }
  return requirement;
}

}  // namespace recmeter
