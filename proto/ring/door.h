#pragma once

// How a ring's descriptor gets from a writer to a daemon on its host. The daemon tells the socket and the ticket only
// to the stream that they are for, so whoever comes with them has passed that stream's checks.

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace recmeter::ring {

// The same for all the processes of one running kernel.
const std::string& HostId();

// The daemon's side.
class Door {
 public:
  static absl::StatusOr<std::unique_ptr<Door>> Open();

  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door();

  const std::string& socket() const { return socket_; }
  const std::string& ticket() const { return ticket_; }

  // The descriptor that has been left with the ticket, which the caller then owns. It never waits.
  absl::StatusOr<int> TakeFile() const;

 private:
  Door();

  const std::string socket_;
  const std::string ticket_;
  const int listener_;
};

// The writer's side. It never waits. False if there is no such door, as in another network namespace.
bool LeaveAtDoor(const std::string& socket, const std::string& ticket, int file);

}  // namespace recmeter::ring
