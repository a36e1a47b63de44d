// How a recorder gets a block that outlives its process. folder/folder.h is the real Storage.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "recorder/block.h"
#include "recorder/sizes.h"

namespace opscope {

// A session's right to write to a block. It ends with this object.
class Lease {
 public:
  virtual ~Lease() = default;

  // Whether the application can end the lease without knowing it. If so, call `renew` now and then.
  virtual bool is_fragile() const = 0;
  // Returns false if the lease is lost for good.
  virtual bool renew() noexcept = 0;
  // Returns why readers can no longer find the block, or an empty text.
  virtual std::string problem() const = 0;
  // Call this in the child of a fork, so that the lease ends when the parent does.
  virtual void leave_to_parent() noexcept = 0;
};

// The session that needs a block.
struct Tenant {
  std::string model_name;
  uint64_t key;  // Only sessions with the same key use the same block.
  Needs needs;
  // Whether the session can go on counting in a block that an earlier session has left.
  std::function<bool(const Block&)> can_use;
  // Called once. For a new block, it is called before readers can find the block.
  std::function<void(std::unique_ptr<Block>, std::unique_ptr<Lease>)> move_in;
};

// Only one thread at a time may use a Storage, and the process must not fork meanwhile.
class Storage {
 public:
  virtual ~Storage() = default;

  // Throws an exception whose text says why there is no block.
  virtual void claim(const Tenant& tenant) = 0;
  virtual void before_fork() noexcept {}
};

}  // namespace opscope
