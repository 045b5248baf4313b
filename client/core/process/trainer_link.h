#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"

namespace recmeter::client {

using Json = nlohmann::json;

// From the protocol's own JSON form.
absl::Status FromJson(const Json& json, google::protobuf::Message& message);

// What a request comes to. Python's `_supervisor.py` is the other end.
struct Answer {
  Answer() = default;
  Answer(const absl::Status& failure);  // NOLINT(google-explicit-constructor)
  explicit Answer(const google::protobuf::Message& message);

  Json head = Json::object();
  std::string body;  // Python parses it only if it is asked for.
};

// The private socket to the process that started this one. Each message is a line of JSON; one of ours goes on with a
// tab and its body.
class TrainerLink {
 public:
  TrainerLink(int socket, pid_t trainer);

  // Nothing once the trainer is gone. One thread at a time.
  std::optional<Json> Receive();
  // From any thread. A dead trainer's batches are still worth sending, so it cannot fail.
  void Send(const Answer& answer);

  // Answers requests side by side until the trainer is gone. Some may then still be under way.
  void Serve(const std::function<Answer(const Json&)>& answer);

 private:
  void TakeTurns(const std::function<Answer(const Json&)>& answer);

  const int socket_;
  const pid_t trainer_;
  std::mutex receiving_;
  std::string received_;
  std::mutex sending_;
  std::atomic<int> idle_threads_ = 0;
  std::atomic<bool> is_gone_ = false;
};

}  // namespace recmeter::client
