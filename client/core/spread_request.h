#pragma once

// What each part of a spread run is asked. daemons.h says which fields of a request matter.

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "recmeter/v1/run.pb.h"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

// Empty if the message lacks the field.
std::string TextField(const google::protobuf::Message& message, const std::string& name);

// One that was made beside the run may have other tasks than it, and have them on other parts.
void TakeTasksOf(const v1::Snapshot& evaluation, v1::RunInfo& run);

// One part's share of a call.
struct Errand {
  size_t part = 0;
  std::unique_ptr<google::protobuf::Message> request;
  std::unique_ptr<google::protobuf::Message> response;
  absl::Status status;
};

// An errand, with its request, for each part that the request is about. `other` is the second run of a comparison.
absl::StatusOr<std::vector<Errand>> DivideRequest(const google::protobuf::Message& request, const v1::RunInfo& run,
                                                  const v1::RunInfo* other);

// Makes an EvaluationChoice or a GetEvaluationRequest mean just that one.
void Choose(const v1::EvaluationId& evaluation, auto& choice) {
  choice.set_name(evaluation.name());
  choice.set_attempt(evaluation.attempt());
  choice.set_ordinal(evaluation.ordinal());
}

// Names a merged evaluation as `server` knows it, in the fields `run` and `evaluation` with that prefix. It fails if
// the daemon lacks its part.
absl::Status AimAtEvaluation(const v1::Snapshot& evaluation, const std::string& server, const std::string& prefix,
                             google::protobuf::Message& request);

// A history is thinned back from its newest point, so the parts of a live run must end at the same one. Returns whether
// it has changed the requests to that end, and so they must be asked again.
bool AlignHistories(std::vector<Errand>& errands, const v1::RunInfo& run);

}  // namespace recmeter::client
