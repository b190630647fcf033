#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "os/child.h"

namespace ballast::demo {

// Throwaway PostgreSQL servers on free loopback ports, each with a database "shop" that the role
// "shop" owns. Destroying it stops them and deletes their files.
class LocalFleet {
 public:
  // Fails with `refused` if no PostgreSQL server is installed.
  explicit LocalFleet(const std::vector<std::string>& shards);

  // Holds no password, and names the file that does.
  [[nodiscard]] std::string url(const std::string& shard) const {
    return url_for(ports_.at(shard));
  }
  [[nodiscard]] std::string url_for(int port) const;
  [[nodiscard]] const std::string& password() const { return password_; }
  // Writes a file that only this user can read, and gives its path.
  [[nodiscard]] std::string write_file(const std::string& name, const std::string& text) const;

 private:
  struct Folder {
    Folder();
    ~Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    std::filesystem::path path;
  };
  void create_template(const std::filesystem::path& programs);
  void start(const std::filesystem::path& programs, const std::string& shard);
  void run_as_owner(std::vector<std::string> arguments);
  void create_database(const std::string& shard, os::Child& server) const;

  Folder folder_;
  std::optional<os::Account> owner_;
  std::string password_;
  std::map<std::string, int> ports_;
  std::list<os::Child> servers_;
};

[[nodiscard]] int free_port();

}  // namespace ballast::demo
