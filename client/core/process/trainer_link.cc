#include "client/core/process/trainer_link.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "google/protobuf/util/json_util.h"
#include "proto/json/message_json.h"

namespace recmeter::client {

absl::Status FromJson(const Json& json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(json.dump(), &message);
  return status.ok() ? absl::OkStatus() : absl::InvalidArgumentError(std::string(status.message()));
}

Answer::Answer(const absl::Status& failure) {
  if (!failure.ok()) head = {{"error", std::string(failure.message())}, {"code", StatusCodeToString(failure.code())}};
}

TrainerLink::TrainerLink(int socket, pid_t trainer) : socket_(socket), trainer_(trainer) {
  // A child that the trainer forked behind Python's back keeps the socket open, so the parent is looked at too.
  const timeval interval{.tv_sec = 1};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &interval, sizeof(interval));
}

std::optional<Json> TrainerLink::Receive() {
  size_t end = 0;
  for (size_t searched = 0; (end = received_.find('\n', searched)) == std::string::npos;) {
    std::array<char, 1 << 14> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t bytes = read(socket_, piece.data(), piece.size());
    if (bytes == 0 || (bytes < 0 && ((errno != EAGAIN && errno != EINTR) || getppid() != trainer_)))
      return std::nullopt;
    searched = received_.size();
    if (bytes > 0) received_.append(piece.data(), bytes);
  }
  Json message = Json::parse(received_.substr(0, end), nullptr, /*allow_exceptions=*/false);
  received_.erase(0, end + 1);
  return message.is_object() ? std::optional(std::move(message)) : std::nullopt;
}

void TrainerLink::Send(const Answer& answer) {
  const std::string body = answer.message ? ToJson(*answer.message) : "";
  const std::string line = answer.head.dump(-1, ' ', false, Json::error_handler_t::replace) + '\t' + body + '\n';
  const std::lock_guard lock(sending_);
  for (size_t sent = 0; sent < line.size();) {
    const ssize_t bytes = send(socket_, &line[sent], line.size() - sent, MSG_NOSIGNAL);
    if (bytes < 0 && errno != EINTR) return;
    if (bytes > 0) sent += bytes;
  }
}

void TrainerLink::Serve(const std::function<Answer(const Json&)>& answer) {
  idle_threads_ = 1;
  std::thread([this, answer] { TakeTurns(answer); }).detach();
  is_gone_.wait(false);
}

// The thread that reads a request answers it, which spares the caller a hand-over.
void TrainerLink::TakeTurns(const std::function<Answer(const Json&)>& answer) {
  while (true) {
    std::unique_lock lock(receiving_);
    const std::optional<Json> request = Receive();
    if (!request) break;
    lock.unlock();
    if (--idle_threads_ == 0) {
      ++idle_threads_;
      std::thread([this, answer] { TakeTurns(answer); }).detach();
    }
    Answer answered = answer(*request);
    answered.head["id"] = request->at("id");
    ++idle_threads_;
    Send(answered);
  }
  is_gone_ = true;
  is_gone_.notify_all();
}

}  // namespace recmeter::client
