#include "server/journal/residence.h"

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/journal/rebuild.h"

namespace recmeter::server {

absl::Status Residence::Wake() {
  last_use_ = Clock::now();
  if (window_.IsOpen()) return absl::OkStatus();
  if (!journal_.stored() || run_.rows == 0) return window_.Open(run_.schema->plan());
  const std::string& id = run_.run->id;
  absl::Status status = folder_->BeginRecovery(id).status();
  if (status.ok()) {
    status = Rebuild();
    if (runtime_.fault().ok()) folder_->EndRecovery(id);
  }
  if (absl::IsDataLoss(status)) journal_.Fail(status);
  return status;
}

absl::Status Residence::Rebuild() {
  const std::optional<Route> route = journal_.timeline().RouteTo();
  if (!route) return MalformedRecord("the log does not hold the window");
  RECMETER_ASSIGN_OR_RETURN(const RebuiltRows rebuilt, RebuildWindow(journal_, *route, run_.schema->plan(), window_));
  last_use_ = Clock::now();
  if (rebuilt.history.rows == run_.rows) return absl::OkStatus();
  window_.Close();
  return MalformedRecord(absl::StrCat("the log holds ", rebuilt.history.rows, " rows, not ", run_.rows));
}

Time Residence::SleepAfter(Duration stay) {
  constexpr Duration kRetryAfter = std::chrono::minutes(1);
  if (!window_.IsOpen() || stay == Duration::zero()) return kNever;
  if (Clock::now() < last_use_ + stay) return last_use_ + stay;
  if (Sleep()) return kNever;
  last_use_ = Clock::now() + kRetryAfter;
  return last_use_ + stay;
}

bool Residence::Sleep() {
  if (!window_.IsOpen() || window_.IsAllocating() || !runtime_.fault().ok() || !journal_.failure().ok()) return false;
  // From here on, the snapshot cache answers every read until the rows change.
  absl::Status status = window_.Flush();
  if (status.ok() && snapshots_.Latest(Depth::kFull).revision != snapshots_.Now()) status = window_.Wait(Depth::kFull);
  if (status.ok() && !journal_.stored() && run_.rows > 0) status = window_.Park();
  const std::string run = "run " + Quote(run_.run->name->Get());
  if (!status.ok()) {
    Log(LogLevel::kWarning, absl::StrCat(run, " is idle, but keeps its memory: ", status.message()));
    return false;
  }
  window_.Close();
  Log(LogLevel::kInfo, run + " is idle and has given its memory back");
  return true;
}

}  // namespace recmeter::server
