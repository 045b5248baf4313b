#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"

namespace recmeter::server {

// What a run is called now, which changes when another start takes its name. Thread-safe.
class RunName {
 public:
  explicit RunName(std::string name) : name_(std::move(name)) {}

  std::string Get() const {
    const std::lock_guard lock(mu_);
    return name_;
  }

  void Set(std::string name) {
    const std::lock_guard lock(mu_);
    name_ = std::move(name);
  }

 private:
  mutable std::mutex mu_;
  std::string name_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
