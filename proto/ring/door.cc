#include "proto/ring/door.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>
#include <system_error>

#include "absl/strings/str_format.h"

namespace recmeter::ring {
namespace {

constexpr int kKind = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kMostVisitors = 8;

std::string RandomText() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

// `call` is bind or connect.
template <typename Call>
bool AtAddress(Call call, int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t bytes = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return call(socket, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + bytes) == 0;
}

// A text and one descriptor. It has no room for a second, which the kernel then closes.
struct Parcel {
  explicit Parcel(std::string& text) : piece{.iov_base = text.data(), .iov_len = text.size()} {}
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  iovec piece;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &piece, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

const std::string& HostId() {
  static const std::string id = [] {
    std::string text;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> text;
    return text;
  }();
  return id;
}

Door::Door()
    : socket_("recmeter-ring-" + RandomText()), ticket_(RandomText()), listener_(::socket(AF_UNIX, kKind, 0)) {}

Door::~Door() {
  if (listener_ >= 0) close(listener_);
}

absl::StatusOr<std::unique_ptr<Door>> Door::Open() {
  std::unique_ptr<Door> door(new Door());
  if (AtAddress(bind, door->listener_, door->socket_) && listen(door->listener_, kMostVisitors) == 0) return door;
  return absl::UnavailableError("cannot open a socket for a ring: " + std::generic_category().message(errno));
}

absl::StatusOr<int> Door::TakeFile() const {
  for (int visitor = 0; visitor <= kMostVisitors; ++visitor) {
    const int link = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (link < 0) break;
    std::string text(ticket_.size() + 1, '\0');
    Parcel parcel(text);
    const ssize_t bytes = recvmsg(link, &parcel.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    close(link);
    const cmsghdr* const part = bytes < 0 ? nullptr : CMSG_FIRSTHDR(&parcel.message);
    if (part == nullptr || part->cmsg_type != SCM_RIGHTS || part->cmsg_len != CMSG_LEN(sizeof(int))) continue;
    int file = -1;
    std::memcpy(&file, CMSG_DATA(part), sizeof(file));
    if (text.substr(0, bytes) == ticket_) return file;
    close(file);
  }
  return absl::UnavailableError("no ring was left at the door with its ticket");
}

bool LeaveAtDoor(const std::string& socket, const std::string& ticket, int file) {
  std::string text = ticket;
  Parcel parcel(text);
  cmsghdr* const part = CMSG_FIRSTHDR(&parcel.message);
  *part = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(part), &file, sizeof(file));
  const int link = ::socket(AF_UNIX, kKind, 0);
  const bool is_left = AtAddress(connect, link, socket) && sendmsg(link, &parcel.message, MSG_NOSIGNAL) > 0;
  if (link >= 0) close(link);
  return is_left;
}

}  // namespace recmeter::ring
