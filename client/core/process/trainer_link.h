#pragma once

#include <sys/types.h>

#include <atomic>
#include <concepts>
#include <functional>
#include <memory>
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
  template <std::derived_from<google::protobuf::Message> Message>
  explicit Answer(Message body) : message(std::make_shared<Message>(std::move(body))) {}

  Json head = Json::object();
  std::shared_ptr<const google::protobuf::Message> message;  // The body, which Python parses only if it is asked for.
};

// Where answers and news go, from any thread.
class AnswerSink {
 public:
  virtual void Send(const Answer& answer) = 0;

 protected:
  ~AnswerSink() = default;
};

// The private socket to the process that started this one. Each message is a line of JSON; one of ours goes on with a
// tab and its body.
class TrainerLink final : public AnswerSink {
 public:
  TrainerLink(int socket, pid_t trainer);

  // Nothing once the trainer is gone. One thread at a time.
  std::optional<Json> Receive();
  // From any thread. A dead trainer's batches are still worth sending, so it cannot fail.
  void Send(const Answer& answer) override;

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
