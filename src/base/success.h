// Whether an episode solved its task, if its environment says.
#ifndef HR_BASE_SUCCESS_H
#define HR_BASE_SUCCESS_H

typedef enum { HR_SUCCESS_UNKNOWN, HR_SUCCESS_NO, HR_SUCCESS_YES } hr_success;

#endif
