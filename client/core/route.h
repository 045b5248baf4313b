#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "client/core/channel.h"
#include "recmeter/v1/service.grpc.pb.h"

namespace recmeter::client {

// The way to one daemon: a channel, which is replaced when the daemon's name comes to mean another host. gRPC alone
// takes up to 40 seconds to leave a host that has gone silent, and 2 minutes to try a name again that it did not find.
//
// While there are calls, a thread asks the daemon for a sign of life after each second without one, and looks the name
// up only if none comes. So a daemon that is slow or frozen keeps its connection for as long as it keeps its address.
// There is no such thread for a Unix socket, a numeric address or localhost. Safe to use from many threads.
class Route {
 public:
  // One call's use of the channel of the moment. If that is replaced, the call is cancelled.
  class Trip {
   public:
    // Both outlive it.
    Trip(Route& route, grpc::ClientContext& context);
    Trip(const Trip&) = delete;
    Trip& operator=(const Trip&) = delete;
    ~Trip();

    const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
    v1::RecmeterService::Stub& stub() const { return *stub_; }

    // The call's status, in which such a cancellation is UNAVAILABLE like any other loss of a connection.
    grpc::Status Outcome(const grpc::Status& status) const;

   private:
    friend class Route;

    Route& route_;
    grpc::ClientContext& context_;
    std::shared_ptr<grpc::Channel> channel_;
    std::shared_ptr<v1::RecmeterService::Stub> stub_;
    std::atomic<bool> is_cut_ = false;
  };

  Route(std::string address, std::shared_ptr<grpc::ChannelCredentials> credentials);
  ~Route();

  // The daemon has just sent something.
  void NoteSignOfLife() { heard_at_ = std::chrono::steady_clock::now(); }
  // So many clients ask the same daemon. With hundreds, each asks less often.
  void NotePeers(uint32_t count) { peers_ = count; }
  absl::Duration PauseBetweenProbes() const;

  // As far as the channel knows.
  bool IsConnected();

  // Comes before a call that is not tried again. It waits for an attempt to connect, which may be at an outdated
  // address, and also for a channel that has failed: that turns calls down unseen, and gets on with reconnecting only
  // while somebody waits for it. False at once if the channel is connected.
  bool WaitForRecovery(absl::Duration patience);

 private:
  using Hosts = std::set<std::string>;  // Numeric.

  std::shared_ptr<grpc::Channel> Use();
  void ReplaceChannel();
  void Watch();
  absl::Duration TimeToNextProbe() const;
  bool Pause(absl::Duration pause);
  Hosts LookUp();

  const std::string address_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  const std::optional<std::string> name_;  // The host's, if it can move.

  std::atomic<std::chrono::steady_clock::time_point> heard_at_{};
  std::atomic<uint32_t> peers_ = 0;

  std::mutex mu_;  // Guards the rest.
  std::condition_variable wake_;
  std::shared_ptr<grpc::Channel> channel_;
  std::shared_ptr<v1::RecmeterService::Stub> stub_;
  std::set<Trip*> trips_;
  bool was_used_ = false;  // Since the thread last looked.
  bool stopping_ = false;
  std::thread::id watcher_id_;  // Its own calls do not keep it awake.
  std::thread watcher_;
};

}  // namespace recmeter::client
