#include "client/files/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr std::chrono::milliseconds kQuietStart{500};
constexpr std::chrono::milliseconds kInterval{100};

// How many cells a line may take without wrapping, or 0 if nothing should be drawn.
size_t Room() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != getpgrp()) return 0;
  return size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

Progress::Progress() : next_draw_(start_ + kQuietStart) {}

void Progress::ShowReading(int64_t rows, std::optional<double> share) {
  const Clock::time_point now = Clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kInterval;
  std::string text = "read " + Counted(rows, "row");
  if (share && *share > 0) {
    const double seconds = std::chrono::duration<double>(now - start_).count();
    absl::StrAppendFormat(&text, " (%.0f%%, %.0f s left)", 100 * *share, seconds * (1 - *share) / *share);
  }
  Draw(text);
}

void Progress::ShowStage(std::string_view stage) {
  if (Clock::now() >= start_ + kQuietStart) Draw(stage);
}

void Progress::Clear() {
  if (drawn_cells_ > 0) absl::FPrintF(stderr, "\r%s\r", std::string(drawn_cells_, ' '));
  drawn_cells_ = 0;
}

// Spaces rather than an escape sequence wipe the old text, so any terminal will do.
void Progress::Draw(std::string_view text) {
  std::string line = "recmeter: " + std::string(text);
  line.resize(std::min(Room(), std::max(line.size(), drawn_cells_)), ' ');
  if (!line.empty()) absl::FPrintF(stderr, "\r%s", line);
  drawn_cells_ = line.size();
}

}  // namespace recmeter::client
