#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/cli/watch/selection.h"
#include "client/cli/watch/terminal.h"

namespace recmeter::client {

// The full screen of `watch`: what the keys do, and where the panels go.
class Dashboard {
 public:
  struct Frame {
    // Exactly the size asked for.
    Lines lines;
    // The run whose history the next frames need, or null. It points into the fleet.
    const RunView* focus = nullptr;
  };

  Dashboard(std::vector<std::string> wanted, absl::Duration interval) : selection_(std::move(wanted), interval) {}

  // Returns false for the key that quits.
  bool Press(Key key, const Fleet& fleet, absl::Time now);

  Frame Draw(const Fleet& fleet, absl::Time now, Size size);

 private:
  enum class Page { kCurves, kValues, kEvaluations, kRanks, kHelp };

  Lines DrawRuns(const Scene& scene, Size size);
  Lines DrawPage(const Scene& scene, Size size);
  Line DrawKeys(const Scene& scene, int width) const;

  Selection selection_;
  Page page_ = Page::kCurves;
  size_t scope_ = 0;
  size_t zoom_ = 0;
  int ranks_page_ = 0;
};

}  // namespace recmeter::client
