#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace recmeter::client {

// One line on standard error that rewrites itself and is gone at the end. It stays silent unless standard error is a
// terminal that this process has in the foreground, and the work has taken a while.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  // May be called often. `share` is from 0 to 1, if the size is known.
  void ShowReading(int64_t rows, std::optional<double> share);
  // Says what happens after the reading.
  void ShowStage(std::string_view stage);
  // Call it before anything else is written.
  void Clear();

 private:
  using Clock = std::chrono::steady_clock;

  void Draw(std::string_view text);

  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_;
  size_t drawn_cells_ = 0;
};

}  // namespace recmeter::client
