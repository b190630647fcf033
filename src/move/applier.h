#pragma once

#include <map>
#include <vector>

#include "move/identity_set.h"
#include "move/leg.h"

namespace ballast::move {

// Copies the batch's rows from the lane's source to the targets, as far as they are copied so far.
// `shared` is the table with the rows of all legs. With `replace`, it first deletes them there.
pg::Volume refetch(Lane& lane, const Legs& legs, std::size_t index, const MovingTable& shared,
                   const Batch& batch, bool replace);

// Deletes one round's changed rows and copies them again, in the lane's open transactions.
class Applier {
 public:
  Applier(Lane& lane, const Legs& legs, const std::vector<MovingTable>& shared)
      : lane_(lane), legs_(legs), shared_(shared), marks_(shared.size()) {}

  // Does what is safe while `changes` may still grow. No row is handled twice.
  void begin_on(Changes& changes);
  void finish(Changes& changes);

 private:
  void apply(std::size_t index, IdentitySet& rows, bool complete);
  bool may_clash(const Legs& followers, std::size_t index);
  void probe(Leg& leg, std::size_t index, const IdentitySet& rows);

  Lane& lane_;
  const Legs& legs_;
  const std::vector<MovingTable>& shared_;
  std::vector<std::size_t> marks_;  // For each table, the rows that begin_on() has handled.
  std::map<std::size_t, bool> may_clash_;
};

}  // namespace ballast::move
