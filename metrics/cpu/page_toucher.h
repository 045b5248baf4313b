#pragma once

#include <cstddef>
#include <span>
#include <thread>
#include <vector>

namespace recmeter::cpu {

// Has the system supply pages on another thread, just before they are first written. Clearing a new page takes about
// as long as filling it with rows.
class PageToucher {
 public:
  // Waits for the last call's pages first. The contents stay as they are, and may be written meanwhile.
  void Touch(std::vector<std::span<std::byte>> ranges);

  // Call it before any of the memory moves or is freed. The destructor does too.
  void Wait() { helper_ = {}; }

 private:
  std::jthread helper_;
};

}  // namespace recmeter::cpu
