#include "client/core/checkpoint_token.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kFormat = "recmeter1";

}  // namespace

absl::StatusOr<CheckpointToken> CheckpointToken::Parse(std::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(std::string(text), ':');
  CheckpointToken token;
  if (fields.size() != 6 || fields[0] != kFormat || !CheckUtf8("run id", fields[1]).ok() ||
      !absl::SimpleAtoi(fields[2], &token.attempt) ||
      !(fields[3].empty() || absl::SimpleAtoi(fields[3], &token.step.emplace())) ||
      !absl::SimpleAtoi(fields[4], &token.rank) || !absl::SimpleAtoi(fields[5], &token.submitted_rows)) {
    return absl::InvalidArgumentError(Quoted(text) + " is not a token that Writer::Checkpoint returned");
  }
  token.run_id = fields[1];
  return token;
}

std::string CheckpointToken::Text() const {
  return absl::StrJoin(std::make_tuple(kFormat, run_id, attempt, step ? absl::StrCat(*step) : "", rank, submitted_rows),
                       ":");
}

}  // namespace recmeter::client
