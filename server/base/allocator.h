#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace recmeter::server {

// Of this process.
int64_t ResidentBytes();

// Left alone, glibc hands the memory of each large message back to the system, and the next message faults it in again
// page by page. This makes it keep freed memory. Call it before starting threads.
void KeepFreedMessageMemory();

// The opposite, for a daemon with a memory limit: what a message has freed is promised to others at once, and so must
// not stay with the allocator.
void ReturnFreedMessageMemory();

// Hands freed memory back once per `period`, until the thread is destroyed, so that a burst's does not stay for good.
std::jthread StartReturningMemory(std::chrono::milliseconds period);

}  // namespace recmeter::server
