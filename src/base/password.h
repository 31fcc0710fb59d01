// Keeps the passwords of URLs out of messages and saved files.
#ifndef HR_BASE_PASSWORD_H
#define HR_BASE_PASSWORD_H

// Removes, in place, the password of each URL in the text. The user stays, and so does what only
// stands for a password: ${NAME}, or the word PASSWORD.
void hr_drop_passwords(char *text);
// The same for a value that a user wrote, which may be one malformed URL with any character in its
// password.
void hr_drop_passwords_of_value(char *value);

#endif
