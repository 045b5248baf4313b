#pragma once

#include <cstdint>

namespace recmeter {

// SplitMix64's mixing: no two values give one result, and its every bit depends on all of theirs. Histories store such
// results, so it may never change.
inline uint64_t Scramble(uint64_t value) {
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  return value ^ value >> 31;
}

}  // namespace recmeter
