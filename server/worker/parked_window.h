#pragma once

#include <cstdio>
#include <memory>

#include "absl/status/statusor.h"
#include "metrics/engine.h"

namespace recmeter::server {

// A window's contents in a temporary file that has no name, and so goes with this object or with the process.
class ParkedWindow {
 public:
  static absl::StatusOr<ParkedWindow> Save(Window& window);

  // `window` has the same plan, and no rows yet.
  absl::Status Restore(Window& window) const;

 private:
  struct Closer {
    void operator()(std::FILE* file) const noexcept { std::fclose(file); }
  };

  std::unique_ptr<std::FILE, Closer> file_;
};

}  // namespace recmeter::server
