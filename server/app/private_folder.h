#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/descriptor.h"

namespace recmeter::server {

// The folder of a private daemon's sockets, which only its owner can enter. Its name ends at random, so nobody else can
// take it first, and begins with a digest of the launch, by which the other ranks find it. They come to its door, which
// is a datagram socket.
class PrivateFolder {
 public:
  // A connection to each open door of `launch` that is this user's. Removes the folders that killed daemons have left,
  // whatever their launch.
  static std::vector<Descriptor> FindDoors(const std::string& launch);

  // FindDoors finds it from then on.
  static absl::StatusOr<std::unique_ptr<PrivateFolder>> Create(const std::string& launch);

  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;

  // Removes the folder and all in it.
  ~PrivateFolder();

  const std::filesystem::path& path() const { return path_; }
  int door() const { return door_.get(); }

 private:
  PrivateFolder() = default;

  absl::Status Make(std::string name_template);

  std::filesystem::path path_;
  Descriptor door_;
};

}  // namespace recmeter::server
