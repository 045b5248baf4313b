#include "client/cli/watch/poller.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/time/clock.h"
#include "client/core/daemons.h"

namespace recmeter::client {

Poller::Poller(Server server, std::vector<std::string> wanted, absl::Duration interval, int news)
    : server_(std::move(server)),
      wanted_(std::move(wanted)),
      interval_(interval),
      news_(news),
      view_(std::make_shared<ServerView>(ServerView{.address = server_.address})),
      thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

std::shared_ptr<const ServerView> Poller::View() const {
  const std::lock_guard lock(mu_);
  return view_;
}

void Poller::Focus(const std::string& run) {
  const std::lock_guard lock(mu_);
  if (std::exchange(focus_, run) != run) changed_.notify_one();
}

void Poller::Loop(const std::stop_token& stop) {
  std::unique_lock lock(mu_);
  while (!stop.stop_requested()) {
    const std::string focus = focus_;
    lock.unlock();
    const auto next = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(interval_);
    ServerView view{.address = server_.address, .polled = true, .status = Naming(server_.address, Poll(focus))};
    for (auto& [name, tracker] : trackers_) {
      if (!view.status.ok()) tracker.Fail(view.status);
      view.runs.push_back(tracker.view());
    }
    lock.lock();
    view_ = std::make_shared<ServerView>(std::move(view));
    eventfd_write(news_, 1);
    changed_.wait_until(lock, stop, next, [&] { return focus_ != focus && !focus_.empty(); });
  }
}

absl::Status Poller::Poll(const std::string& focus) {
  CLIENT_ASSIGN_OR_RETURN(runs, server_.ListRuns());
  const absl::Time listed = absl::Now();
  if (!wanted_.empty()) {
    std::erase_if(runs,
                  [&](const v1::RunInfo& run) { return std::ranges::find(wanted_, run.name()) == wanted_.end(); });
  }
  std::map<std::string, RunTracker> previous = std::exchange(trackers_, {});
  for (const v1::RunInfo& run : runs) {
    auto known = previous.extract(run.name());
    if (known && known.mapped().view().id == run.run_id()) {
      trackers_.insert(std::move(known));
    } else {
      trackers_.try_emplace(run.name(), server_.address, run, interval_);
    }
  }
  for (const v1::RunInfo& run : runs) {
    RunTracker& tracker = trackers_.at(run.name());
    tracker.Update(server_.client, run, listed, run.name() == focus);
    // One run may be slow to load. If the whole daemon has fallen silent, do not wait for every run in turn.
    const absl::Status& error = tracker.view().error;
    if (absl::IsDeadlineExceeded(error) || absl::IsUnavailable(error)) {
      CLIENT_RETURN_IF_ERROR(server_.client.CheckHealth());
    }
  }
  return absl::OkStatus();
}

}  // namespace recmeter::client
