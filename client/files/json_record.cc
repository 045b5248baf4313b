#include "client/files/json_record.h"

#include <cstdint>
#include <utility>

#include "client/core/trainer/text.h"
#include "client/files/errors.h"
#include "nlohmann/json.hpp"

namespace recmeter::client {
namespace {

// Receives the events of nlohmann's parser, which names its methods.
class Flattener {
 public:
  explicit Flattener(std::vector<JsonField>& fields) : fields_(fields) { fields_.clear(); }

  const std::string& problem() const { return problem_; }

  bool null() { return Add(""); }
  bool boolean(bool value) { return Add(value ? "true" : "false"); }
  bool number_integer(int64_t value) { return Add(std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return Add(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) { return Add(text); }
  bool string(const std::string& text) { return Add(text); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_object(size_t /*size*/) {
    if (list_depth_ > 0) return true;
    if (!prefix_bytes_.empty()) name_ += '.';
    prefix_bytes_.push_back(name_.size());
    return true;
  }
  bool key(const std::string& text) {
    if (list_depth_ == 0) name_.replace(prefix_bytes_.back(), std::string::npos, text);
    return true;
  }
  bool end_object() {
    if (list_depth_ == 0) prefix_bytes_.pop_back();
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (!Add("")) return false;
    if (list_depth_++ == 0) fields_.back().is_list = true;
    return true;
  }
  bool end_array() {
    --list_depth_;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) {
    // Such as "[json.exception...] parse error at line 1, column 9: syntax error while parsing value - invalid
    // literal".
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    problem_ = absl::StrFormat("it is not valid JSON (%s)",
                               Printable(cause.substr(0, cause.find("; last read")).substr(0, 200)));
    return false;
  }

 private:
  bool Add(std::string text) {
    constexpr size_t kMostNameBytes = size_t{16} << 20;  // Nesting repeats a key in the name of every field below it.
    if (list_depth_ > 0) return true;
    name_bytes_ += name_.size();
    if (prefix_bytes_.empty() || name_bytes_ > kMostNameBytes) {
      problem_ = prefix_bytes_.empty() ? "it is not a JSON object" : "its nested keys are over 16 MiB long";
      return false;
    }
    fields_.push_back({.name = name_, .text = std::move(text)});
    return true;
  }

  std::vector<JsonField>& fields_;
  std::string name_;
  std::vector<size_t> prefix_bytes_;  // Of `name_`, for each open object.
  size_t name_bytes_ = 0;
  int64_t list_depth_ = 0;
  std::string problem_;
};

// `line` with Python's three extra words in a form that JSON has.
std::string WithoutPythonWords(std::string_view line) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"NaN", "null"}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}};
  if (line.find("NaN") == line.npos && line.find("Infinity") == line.npos) return std::string(line);
  std::string result;
  for (bool in_string = false; !line.empty();) {
    std::string_view taken = line.substr(0, in_string && line[0] == '\\' ? 2 : 1);
    std::string_view given = taken;
    if (taken == "\"") in_string = !in_string;
    for (const auto& [word, replacement] : kWords) {
      if (!in_string && line.starts_with(word)) std::tie(taken, given) = std::pair(word, replacement);
    }
    result += given;
    line.remove_prefix(taken.size());
  }
  return result;
}

}  // namespace

absl::Status ParseJsonRecord(std::string_view line, std::vector<JsonField>& fields) {
  // The parser would take it for the end, and miss what follows.
  if (line.find('\0') != std::string_view::npos) return absl::InvalidArgumentError("it holds a zero byte");
  Flattener flattener(fields);
  if (nlohmann::json::sax_parse(WithoutPythonWords(line), &flattener)) return absl::OkStatus();
  return absl::InvalidArgumentError(flattener.problem() + "; " +
                                    (IsUtf8(line) ? "write one whole object on each line" : kEncodingAdvice));
}

}  // namespace recmeter::client
