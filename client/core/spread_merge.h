#pragma once

// Makes one answer of those that the parts of a spread run have given. It goes by the form of a message:
//
// - Lists called `tasks` are put together, in the run's order of their entries' `name`.
// - In a list of what has such lists, such as a history's points, the entries of the same step or evaluation are
// merged.
// - A Snapshot tells in its `parts` what each part's values cover, and has the tasks of a missing part without values.
// - A RewindRunResponse tells the worst of any part. None may be missing.
// - Any other field is the first part's.

#include <string>
#include <tuple>
#include <vector>

#include "google/protobuf/message.h"
#include "recmeter/v1/run.pb.h"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

// What the parts of one evaluation, or of one start's window, have in common. Each daemon counts attempts by itself.
using Identity = std::tuple<uint64_t, uint64_t, std::string>;
inline Identity IdentityOf(const v1::Snapshot& part) {
  return {part.start_stamp(), part.evaluation().ordinal(), part.evaluation().name()};
}

// What one part has given.
struct PartAnswer {
  size_t part = 0;
  std::string server;
  std::string fault;                             // As in SnapshotPart.
  google::protobuf::Message* message = nullptr;  // Null if it is missing.
  std::string run_id;                            // The part's, if it is known.
  bool is_spill = false;  // It may have other runs' evaluations, so it only adds to those of the other answers.

  bool IsOfRun() const { return message != nullptr && !is_spill; }
};

// At least one IsOfRun, and spills come last. They are of the type of `out`, which is empty, and are left in an
// unspecified state.
void MergeAnswers(const v1::RunConfig& whole, std::vector<PartAnswer> answers, google::protobuf::Message& out);

// Whether a message of this type has snapshots, and so can say that a part is missing.
bool HasSnapshots(const google::protobuf::Descriptor& type);

}  // namespace recmeter::client
