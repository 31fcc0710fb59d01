// Which run of which store a learner's folder is: names, ids, and what a change of place costs.
#ifndef HR_RUN_BERTH_H
#define HR_RUN_BERTH_H

#include "run/folder.h"
#include "store/store.h"

// Changes nothing. Refuses a server that cannot be used, and a name that is another run's, or with
// `fresh` a live one's.
bool hr_berth_check(const hr_run_config *config, bool fresh, hr_error *err);
// Opens the run's store without patience, makes it if it is not there, and sets config->id.
// Learners that do so at once get the same one.
bool hr_berth_open(hr_store **out, hr_run_config *config, const hr_run_record *record,
                   hr_error *err);
// For the holder of the lease: makes the name lead to the run, and warns of the server's settings.
bool hr_berth_occupy(hr_store *store, const hr_run_config *config, bool fresh, hr_error *err);
// Says so if the store, of which that is the summary, lacks what the folder's run has put in one.
bool hr_berth_warn_of_loss(const hr_run_config *config, const hr_run_record *record,
                           const hr_store_summary *summary, hr_error *err);

#endif
