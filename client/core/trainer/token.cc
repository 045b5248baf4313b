#include "client/core/trainer/token.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kTextFormat = "recmeter1";
constexpr std::string_view kWriterPrefix = "writer:";

// The run's id, the attempt, the rank and the rows.
bool ReadFields(const std::vector<std::string>& fields, Token& token) {
  if (fields.size() != 4 || fields[0].size() > RunId::kMostBytes || !CheckUtf8("run id", fields[0]).ok()) return false;
  token.run_id = RunId(fields[0]);
  return absl::SimpleAtoi(fields[1], &token.attempt) && absl::SimpleAtoi(fields[2], &token.rank) &&
         absl::SimpleAtoi(fields[3], &token.submitted_rows) && token.submitted_rows >= 0;
}

}  // namespace

absl::StatusOr<Token> Token::FromText(std::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(std::string(text), ':');
  Token token;
  if (fields.size() == 6 && fields[0] == kTextFormat &&
      ReadFields({fields[1], fields[2], fields[4], fields[5]}, token) &&
      (fields[3].empty() || absl::SimpleAtoi(fields[3], &token.step))) {
    return token;
  }
  return absl::InvalidArgumentError(Quoted(text) + " is not a token that Writer::Checkpoint returned");
}

std::string Token::Text() const {
  return absl::StrCat(kTextFormat, ":", run_id.str(), ":", attempt, ":", step == kNoStep ? "" : absl::StrCat(step), ":",
                      rank, ":", submitted_rows);
}

absl::StatusOr<Token> Token::FromOrigin(std::string_view origin, int64_t step) {
  Token token{.step = step};
  if (step >= kNoStep && ReadFields(absl::StrSplit(std::string(origin), '/'), token)) return token;
  return absl::InvalidArgumentError("its step or its origin is malformed");
}

std::string Token::Origin() const { return absl::StrCat(run_id.str(), "/", attempt, "/", rank, "/", submitted_rows); }

void Token::SetWriter(const std::string& writer_id) { run_id = RunId(std::string(kWriterPrefix) + writer_id); }

std::string Token::writer_id() const {
  const std::string id = run_id.str();
  return id.starts_with(kWriterPrefix) ? id.substr(kWriterPrefix.size()) : "";
}

std::string JoinTokens(const std::vector<std::string>& tokens) { return absl::StrJoin(tokens, ","); }

std::vector<std::string> SplitToken(std::string_view text) { return absl::StrSplit(std::string(text), ','); }

absl::Status CheckTokenParts(size_t token_parts, size_t run_parts) {
  if (token_parts == run_parts) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the checkpoint is of a run on ", Counted(static_cast<int64_t>(token_parts), "daemon"),
                   ", and this one is on ", run_parts, "; give the job the daemons that it had then"));
}

}  // namespace recmeter::client
