#include "server/app/shares.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

constexpr std::chrono::minutes kLongestWaitForARank(5);
constexpr int kLauncherPollMs = 200;
constexpr int kLongestBackOffMs = 20;
constexpr size_t kMostHelloBytes = 1 << 16;

// A datagram to a door: a rank's number, with its link, its standard error and a socket for the receipt.
struct Knock {
  using Descriptors = std::array<int, 3>;

  Knock() = default;
  Knock(const Knock&) = delete;
  Knock& operator=(const Knock&) = delete;

  uint32_t rank = 0;
  iovec data{.iov_base = &rank, .iov_len = sizeof(rank)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

// The daemon may outlive the rank, so it keeps none of the rank's pipes and files but standard error.
void DropWhatWasInherited() {
  std::vector<int> inherited;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int fd = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &fd) && fd > STDERR_FILENO) inherited.push_back(fd);
  }
  for (const int fd : inherited) close(fd);
  close(STDOUT_FILENO);
  // A new descriptor has the lowest number that is free, and a rank may have no standard error.
  while (fcntl(STDOUT_FILENO, F_GETFD) < 0 || fcntl(STDERR_FILENO, F_GETFD) < 0) {
    if (open("/dev/null", O_WRONLY) < 0) break;
  }
  umask(S_IRWXG | S_IRWXO);
}

// False if the daemon behind the door was ending or gave way to a rival, or if the rank has gone.
bool HandOver(const Descriptor& door, uint32_t rank) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) return false;
  const Descriptor receipt(ends[0]);
  Knock knock;
  knock.rank = rank;
  const Knock::Descriptors descriptors = {STDIN_FILENO, STDERR_FILENO, ends[1]};
  cmsghdr* const header = CMSG_FIRSTHDR(&knock.message);
  header->cmsg_len = CMSG_LEN(sizeof(descriptors));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof(descriptors));
  sendmsg(door.get(), &knock.message, MSG_NOSIGNAL);
  close(ends[1]);  // Whatever keeps the knock from being answered now ends the receipt's stream.
  std::array<pollfd, 2> watched{{{.fd = receipt.get(), .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}}};
  TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
  char byte = 0;
  return recv(receipt.get(), &byte, 1, MSG_DONTWAIT) == 1;
}

bool RankLeavesWithin(int milliseconds) {
  pollfd link{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&link, 1, milliseconds) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Shares>> Shares::Open() {
  DropWhatWasInherited();
  std::string hello(kMostHelloBytes, '\0');
  const ssize_t bytes = recv(STDIN_FILENO, hello.data(), hello.size(), 0);
  if (bytes == 0) return nullptr;
  hello.resize(std::max<ssize_t>(bytes, 0));
  const std::vector<std::string> words = absl::StrSplit(hello, absl::MaxSplits(' ', 3));
  std::unique_ptr<Shares> shares(new Shares);
  if (words.size() != 4 || !absl::SimpleAtoi(words[0], &shares->first_rank_) ||
      !absl::SimpleAtoi(words[1], &shares->world_size_) || !absl::SimpleAtoi(words[2], &shares->launcher_)) {
    return absl::InvalidArgumentError("--private is for a client that starts its own daemon; use --listen instead");
  }
  std::random_device random;
  const std::string launch = shares->world_size_ > 1 ? absl::StrCat(shares->world_size_, "/", words[3])
                                                     : absl::StrCat(random(), ".", random(), ".", getpid());
  do {
    for (const Descriptor& door : PrivateFolder::FindDoors(launch)) {
      if (HandOver(door, shares->first_rank_)) return nullptr;
    }
    // Each process opens its door before it counts them, so of two that come together at most one goes on.
    RECMETER_ASSIGN_OR_RETURN(shares->folder_, PrivateFolder::Create(launch));
    if (PrivateFolder::FindDoors(launch).size() <= 1) return shares;
    shares->folder_.reset();
  } while (!RankLeavesWithin(static_cast<int>(random() % kLongestBackOffMs)));
  return nullptr;
}

std::string Shares::socket_address() const { return "unix:" + (folder_->path() / "socket").native(); }

void Shares::Refuse(const absl::Status& cause) {
  const std::string packet = absl::StrCat("!", cause.message());
  send(STDIN_FILENO, packet.data(), packet.size(), MSG_NOSIGNAL);
}

std::string Shares::Keep(const std::string& address, const StopWatcher& watcher) {
  address_ = address;
  Share first{.link = Descriptor(dup(STDIN_FILENO)), .errors = Descriptor(dup(STDERR_FILENO))};
  dup2(STDOUT_FILENO, STDIN_FILENO);
  Admit(first_rank_, std::move(first));
  while (Needed()) {
    last_link_ = Descriptor();
    std::vector<pollfd> watched;
    for (const Share& share : shares_) watched.push_back({.fd = share.link.get(), .events = POLLIN});
    watched.push_back({.fd = folder_->door(), .events = POLLIN});
    if (std::optional<std::string> reason = watcher.WaitOnce(watched, shares_.empty() ? kLauncherPollMs : -1)) {
      return *std::move(reason);
    }
    for (size_t index = shares_.size(); index-- > 0;) {
      if (watched[index].revents != 0) SeeOff(index);
    }
    if (watched.back().revents != 0) AnswerDoor();
  }
  return "no rank needs it";
}

void Shares::Admit(uint32_t rank, Share share) {
  ++visits_[rank];
  shares_.push_back(std::move(share));
  RedirectErrors();
  send(shares_.back().link.get(), address_.data(), address_.size(), MSG_NOSIGNAL);
}

void Shares::AnswerDoor() {
  Knock knock;
  if (recvmsg(folder_->door(), &knock.message, 0) < 0) return;
  const cmsghdr* const header = CMSG_FIRSTHDR(&knock.message);
  if (header == nullptr) return;
  Knock::Descriptors descriptors = {-1, -1, -1};  // Fewer arrive if this process has run out of them.
  std::memcpy(descriptors.data(), CMSG_DATA(header), std::min(header->cmsg_len - CMSG_LEN(0), sizeof(descriptors)));
  Share share{.link = Descriptor(descriptors[0]), .errors = Descriptor(descriptors[1])};
  const Descriptor receipt(descriptors[2]);
  if (send(receipt.get(), "+", 1, MSG_NOSIGNAL) == 1) Admit(knock.rank, std::move(share));
}

void Shares::SeeOff(size_t index) {
  char goodbye = 0;
  if (recv(shares_[index].link.get(), &goodbye, 1, MSG_DONTWAIT) == 1) {
    wait_until_ = Clock::now() + kLongestWaitForARank;
  }
  last_link_ = std::move(shares_[index].link);
  shares_.erase(shares_.begin() + static_cast<ptrdiff_t>(index));
  RedirectErrors();
}

// Standard output is /dev/null.
void Shares::RedirectErrors() const {
  dup2(shares_.empty() ? STDOUT_FILENO : shares_.front().errors.get(), STDERR_FILENO);
}

bool Shares::Needed() const {
  if (!shares_.empty()) return true;
  // A rank may have finished a run that another has yet to begin, in a job that is still going on.
  const auto level = [&](const auto& rank) { return rank.second == visits_.begin()->second; };
  const bool even = visits_.size() == world_size_ && std::ranges::all_of(visits_, level);
  return !even && Clock::now() < wait_until_ && !IsGone(launcher_);
}

}  // namespace recmeter::server
