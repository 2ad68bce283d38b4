# Files what mailnb flagged into the user's Junk folder. For Dovecot 2.3 and 2.4.
# A sender cannot set this header: mailnb renames every X-Spam header that arrives.
require ["fileinto", "mailbox", "special-use", "variables"];

if header :is "X-Spam-Flag" "YES" {
    # The prefix of the inbox's namespace, such as "INBOX.", and its separator.
    set "top" "";
    set "below" "/";
    # Made only for a user who has none of the folders that follow.
    set "new" "Junk";

    if specialuse_exists "\\Junk" { fileinto :specialuse "\\Junk" :create "${top}${new}"; }
    elsif mailboxexists "${top}Junk" { fileinto "${top}Junk"; }
    elsif mailboxexists "${top}Spam" { fileinto "${top}Spam"; }
    elsif mailboxexists "${top}junk" { fileinto "${top}junk"; }
    elsif mailboxexists "${top}spam" { fileinto "${top}spam"; }
    elsif mailboxexists "${top}JUNK" { fileinto "${top}JUNK"; }
    elsif mailboxexists "${top}SPAM" { fileinto "${top}SPAM"; }
    elsif mailboxexists "INBOX${below}Junk" { fileinto "INBOX${below}Junk"; }
    elsif mailboxexists "INBOX${below}Spam" { fileinto "INBOX${below}Spam"; }
    elsif mailboxexists "INBOX${below}spam" { fileinto "INBOX${below}spam"; }
    elsif mailboxexists "${top}Junk E-mail" { fileinto "${top}Junk E-mail"; }
    elsif mailboxexists "${top}Junk E-Mail" { fileinto "${top}Junk E-Mail"; }
    elsif mailboxexists "${top}Junk Email" { fileinto "${top}Junk Email"; }
    elsif mailboxexists "${top}Junk-E-Mail" { fileinto "${top}Junk-E-Mail"; }
    elsif mailboxexists "${top}Junk Mail" { fileinto "${top}Junk Mail"; }
    elsif mailboxexists "${top}Junk mail" { fileinto "${top}Junk mail"; }
    elsif mailboxexists "${top}Junkmail" { fileinto "${top}Junkmail"; }
    elsif mailboxexists "${top}Spambox" { fileinto "${top}Spambox"; }
    elsif mailboxexists "${top}Spam Mail" { fileinto "${top}Spam Mail"; }
    elsif mailboxexists "${top}Spamverdacht" { fileinto "${top}Spamverdacht"; }
    elsif mailboxexists "${top}Unerwünscht" { fileinto "${top}Unerwünscht"; }
    elsif mailboxexists "${top}Courrier indésirable" { fileinto "${top}Courrier indésirable"; }
    elsif mailboxexists "${top}Indésirables" { fileinto "${top}Indésirables"; }
    elsif mailboxexists "${top}Pourriel" { fileinto "${top}Pourriel"; }
    elsif mailboxexists "${top}Pourriels" { fileinto "${top}Pourriels"; }
    elsif mailboxexists "${top}Correo no deseado" { fileinto "${top}Correo no deseado"; }
    elsif mailboxexists "${top}No deseado" { fileinto "${top}No deseado"; }
    elsif mailboxexists "${top}Correo basura" { fileinto "${top}Correo basura"; }
    elsif mailboxexists "${top}Posta indesiderata" { fileinto "${top}Posta indesiderata"; }
    elsif mailboxexists "${top}Indesiderata" { fileinto "${top}Indesiderata"; }
    elsif mailboxexists "${top}Lixo Eletrônico" { fileinto "${top}Lixo Eletrônico"; }
    elsif mailboxexists "${top}Lixo eletrônico" { fileinto "${top}Lixo eletrônico"; }
    elsif mailboxexists "${top}Lixo Eletrónico" { fileinto "${top}Lixo Eletrónico"; }
    elsif mailboxexists "${top}E-mail de Lixo" { fileinto "${top}E-mail de Lixo"; }
    elsif mailboxexists "${top}Ongewenste e-mail" { fileinto "${top}Ongewenste e-mail"; }
    elsif mailboxexists "${top}Ongewenst" { fileinto "${top}Ongewenst"; }
    elsif mailboxexists "${top}Skräppost" { fileinto "${top}Skräppost"; }
    elsif mailboxexists "${top}Uønsket e-post" { fileinto "${top}Uønsket e-post"; }
    elsif mailboxexists "${top}Uønsket mail" { fileinto "${top}Uønsket mail"; }
    elsif mailboxexists "${top}Søppelpost" { fileinto "${top}Søppelpost"; }
    elsif mailboxexists "${top}Roskaposti" { fileinto "${top}Roskaposti"; }
    elsif mailboxexists "${top}Wiadomości-śmieci" { fileinto "${top}Wiadomości-śmieci"; }
    elsif mailboxexists "${top}Niechciane" { fileinto "${top}Niechciane"; }
    elsif mailboxexists "${top}Nevyžádaná pošta" { fileinto "${top}Nevyžádaná pošta"; }
    elsif mailboxexists "${top}Levélszemét" { fileinto "${top}Levélszemét"; }
    elsif mailboxexists "${top}Gereksiz E-posta" { fileinto "${top}Gereksiz E-posta"; }
    elsif mailboxexists "${top}Önemsiz E-posta" { fileinto "${top}Önemsiz E-posta"; }
    elsif mailboxexists "${top}İstenmeyen" { fileinto "${top}İstenmeyen"; }
    elsif mailboxexists "${top}Спам" { fileinto "${top}Спам"; }
    elsif mailboxexists "${top}Нежелательная почта" { fileinto "${top}Нежелательная почта"; }
    elsif mailboxexists "${top}Небажана пошта" { fileinto "${top}Небажана пошта"; }
    elsif mailboxexists "${top}Ανεπιθύμητα" { fileinto "${top}Ανεπιθύμητα"; }
    elsif mailboxexists "${top}דואר זבל" { fileinto "${top}דואר זבל"; }
    elsif mailboxexists "${top}垃圾邮件" { fileinto "${top}垃圾邮件"; }
    elsif mailboxexists "${top}垃圾郵件" { fileinto "${top}垃圾郵件"; }
    elsif mailboxexists "${top}迷惑メール" { fileinto "${top}迷惑メール"; }
    elsif mailboxexists "${top}스팸" { fileinto "${top}스팸"; }
    elsif mailboxexists "${top}스팸함" { fileinto "${top}스팸함"; }
    elsif mailboxexists "${top}스팸편지함" { fileinto "${top}스팸편지함"; }
    elsif mailboxexists "${top}정크 메일" { fileinto "${top}정크 메일"; }
    elsif mailboxexists "${top}Bulk Mail" { fileinto "${top}Bulk Mail"; }
    elsif mailboxexists "${top}Bulk" { fileinto "${top}Bulk"; }
    else { fileinto :create "${top}${new}"; }
    stop;
}
