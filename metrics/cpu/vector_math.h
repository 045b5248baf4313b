#pragma once

// What lets a compiler turn a loop over rows into vector instructions.

#include <bit>
#include <cstdint>
#include <numbers>

// Compiles a function a second time, for processors with AVX2. The choice is made before ThreadSanitizer can run.
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define RECMETER_VECTOR_LOOP [[gnu::flatten, gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define RECMETER_VECTOR_LOOP [[gnu::flatten]]
#endif

namespace recmeter::cpu {

// The functions that sums.h calls, without a branch or a table. Each has a relative error under 1e-15.
class VectorMath {
 public:
  // Of a positive, normal number.
  static double Log(double x) {
    // x is m * 2^e with m within a factor of sqrt(2) of 1, and log(m) is 2 * atanh(s).
    constexpr auto kLeastBits = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
    const uint64_t shifted = std::bit_cast<uint64_t>(x) + (std::bit_cast<uint64_t>(1.0) - kLeastBits);
    const double e = std::bit_cast<double>(std::bit_cast<uint64_t>(0x1p52) | shifted >> 52) - (0x1p52 + 1023);
    const auto m = std::bit_cast<double>((shifted & ((uint64_t{1} << 52) - 1)) + kLeastBits);
    const double s = (m - 1.0) / (m + 1.0);
    const double z = s * s;
    const double z4 = (z * z) * (z * z);
    const double series = Cubic(z, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7) +
                          z4 * (Cubic(z, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15) + z4 * (2.0 / 17 + z * (2.0 / 19)));
    return e * std::numbers::ln2 + s * series;
  }

  // Of a number from 0 to 1.
  static double Log1p(double x) {
    const double rounded = 1.0 + x;
    return Log(rounded) + (x - (rounded - 1.0)) / rounded;
  }

  // Of a number up to 0.
  static double Exp(double x) {
    // x is k * log(2) + r. Adding kWhole rounds to an integer and leaves it in the low bits.
    constexpr double kWhole = 0x1.8p52;
    // The first part of log(2) is short, so that its product with k is exact.
    constexpr double kLn2Head = 0x1.62e42fep-1;
    constexpr double kLn2Rest = 0x1.f473de6af278fp-30;
    const double bounded = x < -750.0 ? -750.0 : x;
    const double shifted = bounded * std::numbers::log2e + kWhole;
    const double k = shifted - kWhole;
    const double r = (bounded - k * kLn2Head) - k * kLn2Rest;
    const double r4 = (r * r) * (r * r);
    const double last =
        Cubic(r, 1.0 / 40'320, 1.0 / 362'880, 1.0 / 3'628'800, 1.0 / 39'916'800) + r4 * (1.0 / 479'001'600);
    const double series =
        Cubic(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6) + r4 * (Cubic(r, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040) + r4 * last);
    // In two steps, since 2^k itself may be too small to be normal.
    return series * std::bit_cast<double>((std::bit_cast<uint64_t>(shifted) + 1023 + 100) << 52) * 0x1p-100;
  }

 private:
  static double Cubic(double x, double c0, double c1, double c2, double c3) {
    return (c0 + c1 * x) + (x * x) * (c2 + c3 * x);
  }
};

}  // namespace recmeter::cpu
