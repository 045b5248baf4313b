#include "server/model/snapshot_cache.h"

#include <algorithm>
#include <utility>

namespace recmeter::server {

std::shared_ptr<const Revision> SnapshotCache::Now() const {
  const std::lock_guard lock(mu_);
  return now_;
}

Snapshot SnapshotCache::Latest(Depth depth) const {
  const std::lock_guard lock(mu_);
  return depth == Depth::kFull ? full_ : streaming_;
}

std::shared_ptr<const SnapshotCache::Results> SnapshotCache::Evaluations() const {
  const std::lock_guard lock(mu_);
  return evaluations_;
}

bool SnapshotCache::Loaded() const {
  const std::lock_guard lock(mu_);
  return loaded_;
}

void SnapshotCache::SetSource(std::function<absl::Status(Depth)> refresh) {
  refresh_ = std::move(refresh);
  const std::lock_guard lock(mu_);
  loaded_ = refresh_ != nullptr;
}

absl::Status SnapshotCache::Refresh(Depth depth) const {
  return refresh_ ? refresh_(depth) : absl::FailedPreconditionError("the run is idle");
}

void SnapshotCache::Begin(const std::shared_ptr<Revision>& revision) {
  const std::lock_guard lock(mu_);
  if (now_) {
    now_->End();
    for (Snapshot* snapshot : {&streaming_, &full_}) {
      if (snapshot->revision == now_ && snapshot->totals->rows == revision->progress().rows)
        snapshot->revision = revision;
    }
  }
  now_ = revision;
}

void SnapshotCache::Publish(const Snapshot& snapshot) {
  const std::lock_guard lock(mu_);
  streaming_ = snapshot;
  if (snapshot.totals->depth == Depth::kFull) full_ = snapshot;
}

void SnapshotCache::Withdraw(const RunProgress& run) {
  const auto revision = std::make_shared<Revision>(RunProgress{.run = run.run, .schema = run.schema});
  revision->End(Clock::now() - std::chrono::years(100));
  Publish({revision, EmptyTotals(*run.schema)});
}

void SnapshotCache::PublishEvaluations(Results results) {
  std::shared_ptr<const Results> shared = std::make_shared<Results>(std::move(results));
  const std::lock_guard lock(mu_);
  evaluations_.swap(shared);
}

void SnapshotCache::PublishUnsealed(std::vector<Unsealed> unsealed) {
  const std::lock_guard lock(mu_);
  unsealed_.swap(unsealed);
}

bool SnapshotCache::HasUnfinishedEvaluation(const std::string& name, std::chrono::system_clock::time_point time) const {
  const std::lock_guard lock(mu_);
  const RunProgress& run = now_->progress();
  const bool deserted = !run.HasConnectedRank();
  return std::ranges::any_of(unsealed_, [&](const Unsealed& one) {
    return one.name == name && (one.lost || deserted) && one.lost.value_or(run.time) > time;
  });
}

}  // namespace recmeter::server
