"""Holds common given names, model-written and without accents.

They help to tell a name from a heading, and whom a pronoun means. A person needs no listed name.
"""

_FEMALE = """abigail abimbola ada adaeze adriana agnes agnieszka aiko aisha akosua alejandra
alexandra alice alicia alison ama amal amanda amara amber amelia amina amy ana ananya anastasia
angela anita anjali ann anna anne annette annika aoife asha astrid ayesha ayse barbara beatrice
beatriz beth betty bianca brenda bridget brigitte brittany camila camille carla carmen carol
carolina caroline carolyn catherine cecilia charlotte chiamaka chiara chioma chloe christina
christine cindy claire clara clare claudia cristina cynthia daniela danielle deborah deepa denise
diana diane divya donna dorothy ebony eleanor elena eleni elif elisabeth eliza elizabeth ella ellen
emily emma erica erin esther eva evelyn ewa farah fatima fatou fernanda fiona frances francesca
freya funmilayo gabriela gabrielle gemma gillian giulia gloria grace greta hana hanna hannah
harriet heather heidi helen helena helene holly ifeoma imani ines ingrid ioana irene irina isabel
isabella isabelle jacqueline jane janet janice jasmine jennifer jenny jessica jill joan joanna
joanne josephine joyce judith judy julia juliana julie karen katarzyna kate katherine kathleen
kathryn katie katrin kavita keiko keisha khadija kimberly kirsten kristin lakisha lakshmi latoya
laura lauren layla leah leila lena leticia lily linda lindsay lisa liz lorraine louise lucia lucy
luisa lydia madeleine magdalena margaret maria mariam mariana marie marina marta martha martina
mary maryam maya meera megan mei melanie melissa mia michelle miriam molly monica monika monique
nadia nancy naomi natalia natalie natasha neha ngozi nia niamh nicola nicole nina nora oksana olena
olga olivia pamela patricia paula penelope petra pooja priya priyanka rachel rania rebecca renee
rita rosa rose ruth sabine sakura sally salma samantha samira sandra sara sarah shanice sharon
sheila shirley silvia simone sinead siobhan sofia sonia sophia sophie stephanie sunita susan
susanne svetlana sylvia tamara tamika tanya tatiana teresa thandiwe theresa tiffany tina ursula
valentina valeria valerie vanessa veronica victoria virginia wanjiru wendy ximena yasmin yolanda
yuko yvonne zainab zara zeynep zoe zofia"""
_MALE = """aaron abdul abdullah adam adebayo adrian ahmad ahmed alan albert alberto alejandro
aleksandr alessandro alexander alexei ali alistair amir amit anders andre andreas andrei andres
andrew andrzej anil anthony antoine anton antonio arjun arthur babatunde ben benjamin bernard bill
bjorn bob bogdan bradley brandon brendan brian bruce bruno callum carl carlos charles chidi chinedu
christian christopher ciaran colin connor craig daniel darius darnell darren dave david dennis
derek deshawn diego dimitri dmitri dominic donald douglas duncan dylan eduardo edward emeka
emmanuel emre eric erik ethan eugene felipe felix fernando francesco francisco francois frank
frederick gabriel gareth gary geoffrey george gerald giovanni giuseppe gordon graham greg gregory
gustavo hamza hans harold harry hassan hector henrik henry hiroshi howard hugh hugo hussein ian
ibrahim igor imran isaac ivan jack jacob jacques jakub jamal james jason javier jeffrey jeremy
jerome jesus jim joao joe johan johannes john jonas jonathan jorge jose joseph joshua juan julian
jurgen justin karim karl keith kenji kenneth kevin khalid klaus kofi krzysztof kwabena kwame kyle
lars lawrence leo leon leonard liam lorenzo louis luca lucas luis lukas lukasz luke malcolm malik
mamadou manuel marc marco marcus marek mario mark markus martin mateo matteo matthew matthias
mehmet michael miguel mike mikhail mohamed mohammad mohammed muhammad mustafa nathan nathaniel neil
nicholas nicolas nigel nikhil nikolai noah oleksandr oliver olivier omar oscar owen pablo paolo
patrick paul pavel pedro peter philip philippe pierre pieter piotr rafael rahul raj rajesh ralph
ramon raul ravi raymond ricardo richard robert roberto roger rohan ronald roy russell ryan samir
samuel sanjay santiago scott sean sebastian sergei sergio simon sipho stefan stephen steve steven
stuart suresh sven takeshi tariq terrence theodore thomas tim timothy tobias todd tom tomas tomasz
tony trevor tyrone victor vijay vikram viktor vincent vladimir walter wayne william wolfgang xavier
youssef yusuf zachary"""
_EITHER = """alex alexis andrea ari ashley avery bailey blake cameron casey charlie chris dana
devon drew eli elliot emerson finley francis hao harper harpreet hui jamie jan jean jesse jia jing
jo jordan jun kai kelly kendall kim kiran lee lei leslie linh logan min ming minh morgan nikita
noor oluwaseun pat quinn reese remy riley robin rowan sam sasha shannon sidney skyler taylor terry
thanh tracy wei xin yan ying yu yuki"""

GIVEN_NAMES = {
    name: pronoun
    for names, pronoun in ((_FEMALE, "she"), (_MALE, "he"), (_EITHER, ""))
    for name in names.split()
}
"""This gives the pronoun that usually goes with each name, if there is one."""

_SHORT = """abigail abby, alexander sandy sasha xander, alexandra sasha lexi, andrew andy drew,
    anthony tony, barbara barb, catherine cathy kate katie, charles charlie chuck, christina tina,
    daniel danny, david dave, deborah debbie, edward ed eddie ted, elizabeth liz lizzie betty eliza
    libby, francisco paco, frederick freddie, henry harry hank, jacob jake, james jim jimmy jamie,
    jennifer jenny, john jack johnny, jose pepe, joseph joe, katarzyna kasia, katherine kate katie
    kathy, kathleen kate kathy, lawrence larry, margaret maggie meg peggy, michael mike mick,
    nicholas nick, patricia trish patty, rebecca becky becca, richard rick dick, robert bob bobby
    robbie, stephen steve, susan sue susie, theodore ted, thomas tom tommy, victoria vicky tori,
    william bill billy, zachary zack"""
SHORT_FORMS = {name: short for name, *short in map(str.split, _SHORT.split(","))}
"""These are the short forms that are not simply a name's first or last letters."""
