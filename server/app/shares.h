#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/app/private_folder.h"
#include "server/app/stop_watcher.h"
#include "server/base/clock.h"
#include "server/base/descriptor.h"

namespace recmeter::server {

// The ranks that share a private daemon, which runs for as long as one of them needs it.
//
// Every rank starts `recmeterd --private` with a link, a socket for packets, as its standard input, and sends
// "RANK WORLD_SIZE LAUNCHER_PID LAUNCH_ID". That process hands the link and its standard error to the daemon of the
// launch and exits or, if there is none, becomes that daemon. The daemon answers with its address once it listens, or
// with "!" and why it cannot. The rank holds the link until it dies, or says goodbye with any packet, and then the
// daemon hangs up.
class Shares {
 public:
  // Null if this process is not needed: another has the rank, or the rank has gone. It must come before the process
  // opens anything or starts a thread, since it closes what was inherited and sets the umask.
  static absl::StatusOr<std::unique_ptr<Shares>> Open();

  // A free address in the private folder.
  std::string socket_address() const;

  // In place of Keep: tells the first rank why there is no daemon.
  static void Refuse(const absl::Status& cause);

  // Lets ranks in and sees them off, until the daemon is needed no more or `watcher` has a reason to stop. Returns the
  // reason. Meanwhile standard error is that of a rank that is here, so that nobody's output is held open.
  std::string Keep(const std::string& address, const StopWatcher& watcher);

 private:
  struct Share {
    Descriptor link;
    Descriptor errors;
  };

  Shares() = default;

  void Admit(uint32_t rank, Share share);
  void AnswerDoor();
  void SeeOff(size_t index);
  void RedirectErrors() const;
  bool Needed() const;

  uint32_t first_rank_ = 0;
  uint32_t world_size_ = 1;
  pid_t launcher_ = 0;
  std::string address_;
  std::vector<Share> shares_;
  std::map<uint32_t, int64_t> visits_;  // By rank.
  Time wait_until_;
  // Before the folder, and so closed after its removal: the last rank finds everything tidy.
  Descriptor last_link_;
  std::unique_ptr<PrivateFolder> folder_;
};

}  // namespace recmeter::server
