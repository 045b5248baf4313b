#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "server/base/tags.h"

namespace recmeter::server {

// What a run is called now, which changes when another start takes its name, and its tags. Thread-safe.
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

  std::shared_ptr<const Tags> tags() const {
    const std::lock_guard lock(mu_);
    return tags_;
  }

  void SetTags(Tags tags) {
    const std::lock_guard lock(mu_);
    tags_ = std::make_shared<Tags>(std::move(tags));
  }

 private:
  mutable std::mutex mu_;
  std::string name_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<const Tags> tags_ ABSL_GUARDED_BY(mu_) = std::make_shared<Tags>();
};

}  // namespace recmeter::server
