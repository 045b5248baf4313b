#pragma once

#include <deque>

#include "client/cli/watch/views.h"
#include "recmeter/client.h"

namespace recmeter::client {

// Keeps the view of one run up to date, with as few calls as will do.
class RunTracker {
 public:
  RunTracker(const std::string& server, const v1::RunInfo& run, absl::Duration interval);

  // `run` is from a listing made at `listed`. Only a run in `focus` has its history read. Errors go into the view.
  void Update(const Client& client, const v1::RunInfo& run, absl::Time listed, bool focus);

  // Marks the view as out of date.
  void Fail(const absl::Status& error);

  const RunView& view() const { return view_; }

 private:
  struct Sample {
    absl::Time time;
    int64_t rows = 0;
    double step = 0;
  };

  absl::Status Read(const Client& client, const v1::RunInfo& run, bool focus);
  bool ReadRecorded(const Client& client, const v1::RunInfo& run);
  void ReadEvaluations(const Client& client, const v1::RunInfo& run, bool focus);
  void MeasurePace(const Sample& sample);
  void FollowHistory(const Client& client);
  void FollowSpikes(const Client& client);

  absl::Duration interval_;
  RunView view_;
  std::string evaluations_read_;  // What the listing said of them then.
  std::deque<Sample> samples_;
  uint64_t spikes_sequence_ = 0;  // Of the reading when they were last read.
  absl::Time spikes_due_ = absl::InfinitePast();
  Readings recorded_;
  absl::Time history_due_ = absl::InfinitePast();
  Readings seen_;  // The readings that are newer than `recorded_`.
};

}  // namespace recmeter::client
