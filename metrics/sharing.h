#pragma once

// How long work lets the other users of its thread's engine go on. On a thread that shares nothing, as in a test of
// an engine alone, Aside only does the work and Yield does nothing.

#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"

namespace recmeter {

class Sharing {
 public:
  virtual void StepAside(absl::FunctionRef<void()> work) = 0;
  virtual void LetOthersIn() = 0;

  // That of the calling thread, or null.
  static Sharing* OfThread() { return of_thread_; }

  // Gives the calling thread `sharing` while it lives. With null, nothing that the thread calls lets others in.
  class Scope {
   public:
    explicit Scope(Sharing* sharing) : outer_(std::exchange(of_thread_, sharing)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { of_thread_ = outer_; }

   private:
    Sharing* const outer_;
  };

 protected:
  ~Sharing() = default;

 private:
  static inline thread_local Sharing* of_thread_ = nullptr;
};

// Does `work` on the calling thread, and returns what it returns. Meanwhile other threads may use the engine for other
// windows and evaluations, so `work` touches nothing that those share, and the caller holds no lock that they need.
template <typename Work>
auto Aside(const Work& work) {
  Sharing* const sharing = Sharing::OfThread();
  if (sharing == nullptr) return work();
  if constexpr (std::is_void_v<decltype(work())>) {
    sharing->StepAside(work);
  } else {
    std::optional<decltype(work())> result;
    sharing->StepAside([&] { result.emplace(work()); });
    return *std::move(result);
  }
}

// Lets those that wait use the engine, as between two calls on it.
inline void Yield() {
  if (Sharing* const sharing = Sharing::OfThread()) sharing->LetOthersIn();
}

}  // namespace recmeter
