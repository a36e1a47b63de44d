#include "folder/folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <stdexcept>
#include <system_error>

#include "folder/budget.h"
#include "folder/slot.h"
#include "recorder/text.h"

namespace opscope {
namespace folder {
namespace {

bool can_use(const std::string& folder) {
  return faccessat(AT_FDCWD, folder.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) == 0;
}

// Calls `take` on each of the tenant's free slots, until it returns true.
template <class Take>
bool take_any(const std::string& folder, const Tenant& tenant, uint64_t most_bytes, Take take) {
  const std::string prefix = slot_prefix(tenant);
  std::vector<std::string> names = names_in(folder);
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) {
    if (name.compare(0, prefix.size(), prefix) != 0 || !ends_with(name, kSlotEnd)) continue;
    std::optional<FreeSlot> slot = FreeSlot::open(folder + '/' + name, most_bytes);
    if (slot && tenant.can_use(slot->block()) && take(*slot)) {
      slot->give_to(tenant);
      return true;
    }
  }
  return false;
}

class Folder : public Storage {
 public:
  Folder(std::string path, uint64_t budget) : path_(std::move(path)), budget_(budget) {
    char directory[PATH_MAX];
    if (path_[0] != '/' && getcwd(directory, sizeof directory)) path_ = directory + ('/' + path_);
    while (path_.size() > 1 && path_.back() == '/') path_.pop_back();
  }

  void claim(const Tenant& tenant) override {
    if (path_.find('\0') != std::string::npos) throw std::runtime_error("its path has a null byte");
    const bool is_shut_out = !workers_.empty() && !can_use(path_);
    const std::string& place = is_shut_out ? workers_ : path_;
    make_folder(place);
    full_bytes_ = Block::bytes_for(full_sizes(tenant.needs));
    least_bytes_ = Block::bytes_for(smallest_sizes(tenant.needs));
    try {
      claim_in(place, tenant, is_shut_out ? bytes_outside_workers_ : 0);
    } catch (const std::exception&) {
      // An empty file needs no room. It tells readers that their figures lack a session.
      const Descriptor marker(
          place + '/' + file_name_of(tenant.model_name) + std::string(kMissingEnd),
          O_WRONLY | O_CREAT);
      if (marker) futimens(marker.get(), nullptr);
      throw;
    }
  }

  // A server often loads its model as root, and then forks workers that become another user. They
  // could not make a file in root's folder. So they get a folder inside it that anyone may write
  // to, but whose random name only root and they know.
  void before_fork() noexcept override try {
    if (geteuid() != 0 || !workers_.empty()) return;
    const std::string parent = path_ + kWorkers;
    const FolderLock lock(path_);
    if (mkdir(parent.c_str(), 0700) != 0 && errno != EEXIST) return;
    const Descriptor own(parent, O_RDONLY | O_DIRECTORY);
    struct stat status;
    if (fstat(own.get(), &status) != 0 || status.st_uid != 0 || status.st_mode & 0066) return;
    const std::vector<std::string> known = names_in(parent);
    const std::string name = known.empty() ? random_name() + random_name() : known[0];
    if (known.empty()) checked(mkdirat(own.get(), name.c_str(), 0700));
    checked(fchmodat(own.get(), name.c_str(), 01777, 0));
    checked(fchmod(own.get(), 0711));
    allow_passing_through();
    const std::string workers = parent + '/' + name;
    // The workers cannot retire root's unused slots, such as those of earlier deploys.
    Budget budget(path_, budget_, 0);
    budget.make_room(full_bytes_, least_bytes_);
    const uint64_t all = budget.used();
    bytes_outside_workers_ = all - std::min(all, Budget(workers, budget_, 0).used());
    workers_ = workers;
  } catch (const std::exception&) {
    // A worker that cannot make a file says so itself.
  }

 private:
  // Others can then reach a file of the folder if they know its name, but cannot list the folder.
  // Our own files stay closed to them. A folder that has any other file is left as it is.
  void allow_passing_through() const {
    const std::vector<std::string> names = names_in(path_);
    const bool is_all_ours = std::all_of(names.begin(), names.end(), [&](const std::string& name) {
      if ('/' + name == kWorkers) return true;
      const bool is_ours = ends_with(name, kSlotEnd) || ends_with(name, kUnfinishedEnd) ||
                           ends_with(name, kMissingEnd) || ends_with(name, ".opscope-archive") ||
                           name.rfind(".lock-", 0) == 0;
      struct stat file;
      return is_ours && (lstat((path_ + '/' + name).c_str(), &file) != 0 || !(file.st_mode & 0077));
    });
    struct stat status;
    if (is_all_ours && stat(path_.c_str(), &status) == 0)
      chmod(path_.c_str(), (status.st_mode & 07777) | 0011);
  }

  void claim_in(const std::string& place, const Tenant& tenant, uint64_t unseen_bytes) const {
    const uint64_t full = full_bytes_, least = least_bytes_;
    const Room addresses = address_space_room();
    // A little more than a new slot would get, so that a restart finds its old slot good enough.
    const uint64_t mappable =
        std::min(addresses.most, std::max(2 * std::min(addresses.share, kAbsent / 2), least));
    const auto is_whole = [&](const Block& block) {
      return describe_cut(tenant.needs, block.sizes).empty();
    };

    // The usual case needs neither the folder's lock nor its budget.
    if (take_any(place, tenant, mappable, [&](const FreeSlot& slot) {
          return !slot.needs_new_file() && is_whole(slot.block());
        })) {
      return;
    }

    const FolderLock lock(place);
    Budget budget(place, budget_, unseen_bytes);
    const auto room = [&] {
      return Room{std::min(budget.room().share, addresses.share),
                  std::min(budget.room().most, addresses.most)};
    };
    // A slot that was made when there was little room is passed over once there is much more.
    const auto is_large_enough = [&](const Block& block) {
      return is_whole(block) || 2 * block.size() > std::min(room().share, full);
    };
    if (take_any(place, tenant, mappable, [&](const FreeSlot& slot) {
          return !slot.is_retired() && is_large_enough(slot.block()) &&
                 (!slot.needs_new_file() || slot.block().size() <= budget.room_for_a_copy());
        })) {
      return;
    }

    budget.make_room(std::min(full, addresses.share), least);
    if (take_any(place, tenant, mappable, [&](const FreeSlot& slot) {
          return slot.is_retired() && is_large_enough(slot.block()) &&
                 slot.block().size() <= std::min(room().most, std::max(2 * room().share, least));
        })) {
      return;
    }
    const std::optional<BlockSizes> sizes = sizes_within(tenant.needs, room());
    if (!sizes && least > addresses.most)
      throw std::runtime_error("the process has too little address space left");
    if (!sizes) throw std::runtime_error(budget.shortage(least));
    create_slot(place, tenant, *sizes);
  }

  std::string path_;
  const uint64_t budget_;
  std::string workers_;  // The folder for children that drop their privileges, once there is one.
  uint64_t bytes_outside_workers_ = 0;
  uint64_t full_bytes_ = 0, least_bytes_ = 0;  // The largest and the smallest slot of this session.
};

}  // namespace
}  // namespace folder

std::unique_ptr<Storage> folder_at(const std::string& path, uint64_t budget) {
  return std::make_unique<folder::Folder>(path, budget);
}

bool is_on_a_disk(const std::string& path) {
  struct statfs system;
  return statfs(path.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC &&
         system.f_type != RAMFS_MAGIC;
}

bool is_slot_held(int descriptor) { return folder::is_held(descriptor); }

bool seize_slot(int descriptor) {
  struct stat status;
  folder::checked(fstat(descriptor, &status));
  if (!folder::try_to_hold(descriptor)) return false;
  if (status.st_size == 0 || status.st_size % kPageBytes) return true;  // It is packed.
  if (const auto block = Block::open(Pages(descriptor, status.st_size)))
    folder::stop_last_session(*block);
  return true;
}

}  // namespace opscope
