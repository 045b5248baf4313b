#include "server/run/change_queue.h"

#include <deque>
#include <utility>

namespace recmeter::server {

// The changes for one name. It is listed for as long as it has any, and its queue's mutex guards them.
class ChangeQueue::Line final : public Tenant {
 public:
  Line(ChangeQueue& queue, std::string name) : queue_(queue), name_(std::move(name)) {}

  Needs TakeTurn() override {
    std::unique_lock lock(queue_.lines_mu_);
    std::function<void()> change = std::move(changes.front());
    lock.unlock();
    std::exchange(change, nullptr)();
    lock.lock();
    changes.pop_front();
    if (--queue_.size_ == 0) queue_.emptied_.notify_all();
    if (!changes.empty()) return {.turn_at = Clock::now()};
    queue_.lines_.erase(name_);
    return {};
  }

  void TakePass() override {}

  std::deque<std::function<void()>> changes;

 private:
  ChangeQueue& queue_;
  const std::string name_;
};

int64_t ChangeQueue::size() const {
  const std::lock_guard lock(lines_mu_);
  return size_;
}

void ChangeQueue::Post(const std::string& name, std::function<void()> change) {
  const std::string unnumbered = name.substr(0, name.find('@'));
  const std::lock_guard lock(lines_mu_);
  std::shared_ptr<Line>& line = lines_[unnumbered];
  if (!line) line = std::make_shared<Line>(*this, unnumbered);
  line->changes.push_back(std::move(change));
  ++size_;
  if (line->changes.size() == 1) Wake(line);
}

void ChangeQueue::WaitUntilEmpty() {
  std::unique_lock lock(lines_mu_);
  emptied_.wait(lock, [&] { return size_ == 0; });
}

}  // namespace recmeter::server
