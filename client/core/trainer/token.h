#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/core/trainer/shared_value.h"

namespace recmeter::client {

using RunId = ShortText<128>;

// What a rank notes at a checkpoint. Jobs store it in one of two forms, so later releases must read both.
struct Token {
  // What the daemon calls the checkpoint from before any step.
  static constexpr int64_t kNoStep = -1;

  // The form of the C++ library.
  static absl::StatusOr<Token> FromText(std::string_view text);
  std::string Text() const;

  // Python's dict has the step apart, and the rest in one value: torch.distributed.checkpoint takes each from any rank.
  static absl::StatusOr<Token> FromOrigin(std::string_view origin, int64_t step);
  std::string Origin() const;

  // Stands for the run and the attempt until the daemon has named them.
  void SetWriter(const std::string& writer_id);
  // Empty if the token names a run.
  std::string writer_id() const;

  // It was made before the first update, by a start that had continued no run.
  bool is_of_nothing() const { return step == kNoStep && run_id.empty(); }

  bool operator==(const Token&) const = default;

  RunId run_id;  // Release 0.1.0 left it empty if no daemon had answered yet.
  uint64_t attempt = 0;
  int64_t step = kNoStep;
  uint32_t rank = 0;
  int64_t submitted_rows = 0;
};

// A spread run's token, in either form, is those of its parts with commas between them.
std::string JoinTokens(const std::vector<std::string>& tokens);
std::vector<std::string> SplitToken(std::string_view text);
// FAILED_PRECONDITION unless the token has as many as the run.
absl::Status CheckTokenParts(size_t token_parts, size_t run_parts);

}  // namespace recmeter::client
