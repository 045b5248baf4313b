#include "server/rpc/tags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

// Wide enough for every integer and every double.
std::optional<long double> NumberIn(const v1::Tag& tag) {
  if (tag.has_integer()) return tag.integer();
  if (tag.has_number()) return tag.number();
  if (int64_t integer = 0; absl::SimpleAtoi(tag.text(), &integer)) return integer;
  if (double number = 0; absl::SimpleAtod(tag.text(), &number)) return number;
  return std::nullopt;
}

std::string WordIn(const v1::Tag& tag) { return !tag.has_flag() ? tag.text() : tag.flag() ? "true" : "false"; }

bool HasValueOf(const v1::Tag& tag, const v1::Tag& wanted) {
  if (wanted.value_case() == v1::Tag::VALUE_NOT_SET) return true;
  if (tag.value_case() == v1::Tag::VALUE_NOT_SET) return false;
  const bool numeric = tag.has_integer() || tag.has_number() || wanted.has_integer() || wanted.has_number();
  return numeric ? NumberIn(tag) == NumberIn(wanted) : WordIn(tag) == WordIn(wanted);
}

}  // namespace

absl::StatusOr<Tags> DecodeTags(const TagList& tags, const Limits& limits) {
  if (static_cast<size_t>(tags.size()) > kMostTags) {
    return absl::InvalidArgumentError(absl::StrCat("there are ", tags.size(), " tags; a run has at most ", kMostTags));
  }
  Tags decoded;
  for (v1::Tag tag : tags) {
    RECMETER_RETURN_IF_ERROR(CheckName("a tag's name", tag.name(), limits));
    const std::string what = "tag " + Quote(tag.name());
    if (!tag.text().empty()) RECMETER_RETURN_IF_ERROR(CheckName(what, tag.text(), limits));
    if (!std::isfinite(tag.number())) return absl::InvalidArgumentError(what + " is not finite; give it as text");
    tag.DiscardUnknownFields();
    if (!decoded.emplace(tag.name(), tag.SerializeAsString()).second) {
      return absl::InvalidArgumentError(what + " is given twice");
    }
  }
  return decoded;
}

void EncodeTags(const Tags& tags, TagList& out) {
  for (const auto& [name, stored] : tags) {
    if (!out.Add()->ParseFromString(stored)) out.RemoveLast();
  }
}

bool HasTags(const Tags& tags, const TagList& wanted) {
  return std::ranges::all_of(wanted, [&](const v1::Tag& one) {
    const auto found = tags.find(one.name());
    v1::Tag tag;
    return found != tags.end() && tag.ParseFromString(found->second) && HasValueOf(tag, one);
  });
}

}  // namespace recmeter::server
